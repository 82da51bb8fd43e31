sources += files(
  'feed/crash.c',
  'feed/deal.c',
  'feed/parcel.c',
  'feed/task.c',
  'feed/thread.c',
  'file.c',
  'thread.c',
)
subdir('net')
subdir('sink')
