sources += files(
  'change.c',
  'eal.c',
  'eal_arguments.c',
  'run.c',
  'service.c',
  'user.c',
  'worker.c',
)
deps += dependency('libsystemd')
