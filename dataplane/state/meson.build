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
