# What `gale new` copies. The bolt is built here too, so that warnings and the linter see it.
shared_module('bolt', 'bolt.c', name_prefix: '', include_directories: public_includes)
install_data('bolt.c', 'Makefile', 'topology.yaml', install_dir: get_option('datadir') / 'gale/template')
