sources += files(
  'connections.c',
  'input.c',
  'key.c',
  'row.c',
  'store.c',
  'tcp.c',
  'tracker.c',
)
subdir('protocols')
