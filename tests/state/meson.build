unit_sources += files(
  'budget.c',
  'index.c',
  'records.c',
  'rig.c',
  'sketch.c',
  'table.c',
  'timers.c',
  'top.c',
  'windows.c',
)

shared_module('counts', 'counts.c', name_prefix: '', include_directories: public_includes)
