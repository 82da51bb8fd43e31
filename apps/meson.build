cli_sources = []
cli_deps = []
subdir('cli')
subdir('topologies')
subdir('examples')
