cli_sources = []
cli_deps = []
subdir('cli')
subdir('template')
subdir('topologies')
subdir('examples')
subdir('systemd')
