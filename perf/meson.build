executable(
  'gale-traffic',
  files('traffic/frame.c', 'traffic/main.c', 'traffic/zipf.c'),
  include_directories: includes,
  dependencies: cc.find_library('m'),
)
plugins += {'relay': {'sources': files('relay.c'), 'deps': []}}
shared_module('loads', 'loads.c', name_prefix: '', include_directories: public_includes)
