sources += files('cores.c', 'devices.c', 'doctor.c', 'load.c')
deps += dependency('hwloc')
