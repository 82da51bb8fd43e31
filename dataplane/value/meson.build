sources += files(
  'buffer.c',
  'calendar.c',
  'calendar_periods.c',
  'double.c',
  'escape.c',
  'format.c',
  'json.c',
  'lines.c',
  'number.c',
  'parse.c',
  'put.c',
  'schema.c',
  'time_reader.c',
  'zone.c',
)
deps += dependency('jansson')
