sources += files(
  'cgroup.c',
  'clock.c',
  'log.c',
  'machine.c',
  'memory.c',
  'quantity.c',
  'speller.c',
  'sysfs.c',
  'simd.c',
  'thread.c',
)
deps += [dependency('libdpdk', include_type: 'system'), dependency('hwloc')]
