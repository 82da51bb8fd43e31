sources += files(
  'backlog.c',
  'sink.c',
  'upstream.c',
  'writer.c',
  'writer_store.c',
)
