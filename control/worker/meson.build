sources += files(
  'change.c',
  'eal.c',
  'eal_arguments.c',
  'eal_drivers.c',
  'run.c',
  'service.c',
  'user.c',
  'worker.c',
)
deps += dependency('libsystemd')
