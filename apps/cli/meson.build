cli_sources += files(
  'call.c',
  'common.c',
  'help.c',
  'main.c',
)
