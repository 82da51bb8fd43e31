sources += files(
  'carry.c',
  'json_pick.c',
  'lines.c',
  'origins.c',
  'parse.c',
  'parse_declare.c',
  'reader.c',
  'split.c',
)
deps += dependency('libpcre2-8')
