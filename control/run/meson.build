sources += files('run.c', 'service.c', 'start.c')
deps += dependency('libsystemd')
