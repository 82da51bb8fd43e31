sources += files(
  'carry.c',
  'json_pick.c',
  'lines.c',
  'origins.c',
  'origins_store.c',
  'parse.c',
  'parse_declare.c',
  'progress.c',
  'reader.c',
  'scan_ahead.c',
  'scanner.c',
  'split.c',
)
deps += dependency('libpcre2-8')
