sources += files(
  'buffer.c',
  'double.c',
  'escape.c',
  'format.c',
  'json.c',
  'lines.c',
  'number.c',
  'parse.c',
  'put.c',
  'schema.c',
)
deps += dependency('jansson')
