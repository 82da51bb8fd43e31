unit_sources += files('lines.c', 'net.c', 'print.c', 'sink.c', 'value.c')
