drpc_sources = files(
  'collect.c',
  'mailbox.c',
  'return.c',
  'server.c',
  'spout.c',
)
