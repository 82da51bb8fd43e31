redis_sources = files(
  'client.c',
  'increment.c',
  'ledger.c',
  'push.c',
  'spout.c',
  'writer.c',
)
