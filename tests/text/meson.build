unit_sources += files('lines.c', 'net.c', 'value.c')
