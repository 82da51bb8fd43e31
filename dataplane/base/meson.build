sources += files(
  'arena.c',
  'clock.c',
  'file.c',
  'memory.c',
  'quantity.c',
  'schema.c',
  'speller.c',
  'sysfs.c',
  'thread.c',
)
deps += dependency('libdpdk', include_type: 'system')
