sources += files(
  'connections.c',
  'input.c',
  'key.c',
  'row.c',
  'tcp.c',
  'tracker.c',
)
subdir('protocols')
