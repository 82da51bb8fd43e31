sources += files(
  'sink.c',
  'writer.c',
)
