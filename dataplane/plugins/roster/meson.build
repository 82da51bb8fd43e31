roster_sources = files(
  'roster.c',
)
