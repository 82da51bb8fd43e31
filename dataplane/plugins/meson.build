subdir('devices')
subdir('drpc')
subdir('multilang')
subdir('redis')
subdir('roster')
subdir('tail')

plugins += {
  'drpc': {'sources': drpc_sources, 'deps': deps},
  'multilang': {'sources': multilang_sources, 'deps': deps},
  'feeds': {
    'sources': [devices_sources, redis_sources, roster_sources, tail_sources],
    'deps': [deps, dependency('hiredis')],
  },
}
