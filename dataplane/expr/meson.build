sources += files(
  'build.c',
  'compile.c',
  'evaluate.c',
  'format.c',
  'join.c',
  'operations.c',
  'parse.c',
  'prefix.c',
  'scan.c',
  'set.c',
  'template.c',
)
