sources += files(
  'feed/crash.c',
  'feed/deal.c',
  'feed/migrate.c',
  'feed/parcel.c',
  'feed/positions.c',
  'feed/task.c',
  'feed/thread.c',
  'file.c',
  'process.c',
  'thread.c',
)
subdir('net')
subdir('sink')
