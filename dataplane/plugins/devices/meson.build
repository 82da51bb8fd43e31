sources = files(
  'device.c',
  'lookup.c',
  'spout.c',
)
plugins += {'devices': {'sources': sources, 'deps': [libevent, roster]}}
