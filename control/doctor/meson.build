sources += files('cores.c', 'devices.c', 'doctor.c')
deps += dependency('hwloc')
