unit_sources += files('table.c')
