sources = files(
  'batches.c',
  'client.c',
  'crashes.c',
  'increment.c',
  'pending.c',
  'push.c',
  'set_reader.c',
  'spout.c',
  'writer.c',
)
plugins += {'redis': {'sources': sources, 'deps': hiredis}}
