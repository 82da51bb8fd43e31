sources += files('change.c', 'eal.c', 'run.c', 'worker.c')
