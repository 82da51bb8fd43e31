# The fuzzers link these too.
collector_decoder = files(
  'counts.c',
  'decoder.c',
  'duplicates.c',
  'flow.c',
  'netflow.c',
  'reassembly.c',
  'records.c',
  'running.c',
  'sampling.c',
  'sequence.c',
  'sessions.c',
  'sflow.c',
  'template.c',
  'waiting.c',
)
sources = collector_decoder + files('listener.c', 'options.c', 'spout.c', 'spread.c', 'store.c')
plugins += {'collector': {'sources': sources, 'deps': []}}
