sources += files(
  'emitter.c',
  'files.c',
  'inputs.c',
  'live.c',
  'merge.c',
  'packets.c',
  'row.c',
  'supply_file.c',
  'supply_replay.c',
  'supply_stream.c',
)
