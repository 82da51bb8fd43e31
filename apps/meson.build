cli_sources = []
cli_deps = []
subdir('cli')
cli_dep = declare_dependency(
  link_whole: static_library(
    'cli',
    cli_sources,
    include_directories: includes,
    dependencies: [deps, cli_deps],
  ),
  dependencies: [core_dep, cli_deps],
)
subdir('template')
subdir('topologies')
subdir('examples')
subdir('systemd')
