plugins += {
  'identity': {'sources': files('identity.c'), 'deps': []},
  'peak': {'sources': files('peak.c'), 'deps': []},
  'sequence': {'sources': files('sequence.c'), 'deps': []},
}

install_subdir(
  '.',
  install_dir: get_option('datadir') / 'gale/topologies',
  strip_directory: true,
  exclude_files: 'meson.build',
)
