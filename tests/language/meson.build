unit_sources += files('expression.c', 'prefix.c', 'write.c')
