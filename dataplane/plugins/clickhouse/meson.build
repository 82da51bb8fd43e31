sources = files(
  'batch.c',
  'row_binary.c',
  'server.c',
  'sink.c',
  'sql.c',
  'types.c',
)
plugins += {'clickhouse': {'sources': sources, 'deps': [jansson, libevent]}}
