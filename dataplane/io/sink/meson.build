sources += files(
  'sink.c',
  'upstream.c',
  'writer.c',
)
