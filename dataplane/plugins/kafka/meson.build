rdkafka = dependency('rdkafka')
sources = files(
  'client.c',
  'fetch.c',
  'group.c',
  'partition.c',
  'progress.c',
  'sink.c',
  'spout.c',
  'topics.c',
)
plugins += {'kafka': {'sources': sources, 'deps': rdkafka}}
