sources += files(
  'distinct.c',
  'index.c',
  'lookup.c',
  'quantile.c',
  'sketch.c',
  'sum.c',
  'table.c',
  'table_pool.c',
  'table_store.c',
  'timers.c',
)
if host_machine.cpu_family() == 'x86_64'
  sources += files('lookup_x86.c')
endif
