sources += files('build.c', 'compile.c', 'evaluate.c', 'join.c', 'operations.c', 'parse.c', 'prefix.c', 'scan.c', 'set.c')
