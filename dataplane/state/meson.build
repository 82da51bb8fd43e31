sources += files(
  'account.c',
  'arena.c',
  'block.c',
  'distinct.c',
  'index.c',
  'lookup.c',
  'quantile.c',
  'sketch.c',
  'sum.c',
  'table.c',
)
