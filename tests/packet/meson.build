unit_sources += files('properties.c')
