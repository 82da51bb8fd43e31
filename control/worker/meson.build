sources += files('change.c', 'user.c', 'worker.c')
