sources = files(
  'collect.c',
  'mailbox.c',
  'return.c',
  'server.c',
  'spout.c',
)
plugins += {'drpc': {'sources': sources, 'deps': libevent}}
