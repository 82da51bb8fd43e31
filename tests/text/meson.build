unit_sources += files('lines.c', 'net.c', 'print.c', 'value.c')
