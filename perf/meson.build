executable(
  'gale-traffic',
  files('traffic/frame.c', 'traffic/main.c', 'traffic/zipf.c'),
  include_directories: includes,
  dependencies: cc.find_library('m'),
)
plugins += {'relay': {'sources': files('relay.c'), 'deps': []}}
foreach name : ['loads', 'plain']
  shared_module(name, name + '.c', name_prefix: '', include_directories: public_includes)
endforeach
executable('round-trip', 'round_trip.c', dependencies: dependency('threads'))

wrapped = [
  'call_begin',
  'call_end',
  'call_record_batch',
  'observer_start',
  'stall_record',
  'stall_sample_usage',
]
executable(
  'gale-unmeasured',
  [cli_local_sources, 'unmeasured.c'],
  link_args: '-Wl,--wrap=' + ',--wrap='.join(wrapped),
  dependencies: cli_dep,
  build_by_default: false,
)
executable('schedule', 'schedule.c', dependencies: [core_dep, cluster_dep])
executable('moves', 'moves.c', 'relay.c', dependencies: core_dep)
executable('kafka-loop', 'kafka_loop.c', dependencies: [rdkafka, allocator])
