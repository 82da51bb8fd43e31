sources += files('fatal.c', 'run.c', 'service.c', 'start.c', 'terminal.c')
deps += dependency('libsystemd')
