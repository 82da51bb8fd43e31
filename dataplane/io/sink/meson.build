sources += files(
  'backlog.c',
  'columns.c',
  'sink.c',
  'upstream.c',
  'withheld.c',
  'writer.c',
  'writer_store.c',
)
