devices_sources = files(
  'device.c',
  'lookup.c',
  'spout.c',
)
