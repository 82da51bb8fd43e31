sources = files(
  'crashes.c',
  'file.c',
  'positions.c',
  'read.c',
  'scan.c',
  'spout.c',
)
plugins += {'tail': {'sources': sources, 'deps': [jansson, roster]}}
