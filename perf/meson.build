executable(
  'gale-traffic',
  files('traffic/frame.c', 'traffic/main.c', 'traffic/zipf.c'),
  include_directories: includes,
  dependencies: cc.find_library('m'),
)
plugins += {'relay': {'sources': files('relay.c'), 'deps': []}}
