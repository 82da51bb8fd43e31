sources += files(
  'dedupe.c',
  'delta.c',
  'format.c',
  'join.c',
  'join_declare.c',
  'keyed.c',
  'keyed_declare.c',
  'queue.c',
  'sort.c',
  'stores.c',
)
