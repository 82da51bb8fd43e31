sources += files(
  'duplicates.c',
  'early.c',
  'emitter.c',
  'pace.c',
  'packets.c',
  'pcap_match.c',
  'pcap_sink.c',
  'recorder.c',
  'row.c',
  'sample.c',
  'shares.c',
  'tally.c',
)
