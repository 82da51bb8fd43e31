tail_sources = files(
  'file.c',
  'positions.c',
  'read.c',
  'scan.c',
  'spout.c',
)
