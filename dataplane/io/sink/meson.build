sources += files(
  'sink.c',
  'upstream.c',
  'writer.c', 'writer_store.c',
)
