# What `gale new` copies. The plugins are built here too, so that warnings and the linter see them.
foreach kind : ['bolt', 'keyed', 'spout']
  shared_module(kind, kind / kind + '.c', name_prefix: '', include_directories: public_includes)
endforeach

install_subdir(
  '.',
  install_dir: get_option('datadir') / 'gale/template',
  strip_directory: true,
  exclude_files: 'meson.build',
)
