sources += files(
  'builder.c',
  'check.c',
  'cpus.c',
  'files.c',
  'plugin.c',
  'settings.c',
  'value_files.c',
  'yaml/document.c',
  'yaml/json.c',
  'yaml/load.c',
  'yaml/optional.c',
  'yaml/parameters.c',
  'yaml/unused.c',
  'yaml/write.c',
)
deps += [dependency('yaml-0.1'), dependency('dl')]
