sources += files(
  'builder.c',
  'check.c',
  'declare.c',
  'devices.c',
  'files.c',
  'inputs.c',
  'layout.c',
  'machine.c',
  'options.c',
  'order.c',
  'pins.c',
  'registry.c',
  'settings.c',
)
deps += dependency('hwloc')
