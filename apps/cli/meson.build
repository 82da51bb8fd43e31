cli_sources += files(
  'call.c',
  'common.c',
  'help.c',
  'main.c',
)
# Until the engine is in the tree.
cli_deps += declare_dependency(link_args: '-Wl,--unresolved-symbols=ignore-in-object-files')
cli_sources += files(
  'list.c',
  'operate.c',
  'pin.c',
  'placement.c',
  'rebalance.c',
  'sheet.c',
  'stats.c',
  'switches.c',
  'top.c',
  'top_view.c',
)
cli_deps += dependency('ncursesw')
cli_sources += files('doctor.c')
