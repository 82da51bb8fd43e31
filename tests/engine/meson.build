scenarios = static_library(
  'scenarios',
  'connections.c',
  'probes.c',
  'random.c',
  'reshape.c',
  include_directories: includes,
  dependencies: deps,
)
unit_sources += files(
  'flow.c',
  'misuse.c',
  'planner.c',
  'sends.c',
  'symmetric.c',
  'topology.c',
  'trees.c',
)
unit_libraries += scenarios
test('race', executable('race', 'race.c', link_with: scenarios, dependencies: core_dep), timeout: 300)
