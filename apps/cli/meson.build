cli_sources += files(
  'call.c',
  'common.c',
  'help.c',
  'main.c',
)
# Until the engine is in the tree.
cli_deps += declare_dependency(link_args: '-Wl,--unresolved-symbols=ignore-in-object-files')
