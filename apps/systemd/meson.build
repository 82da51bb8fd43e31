configure_file(
  input: 'gale@.service.in',
  output: 'gale@.service',
  configuration: {'bindir': get_option('prefix') / get_option('bindir')},
  install_dir: 'lib/systemd/system',
)
install_data('gale.conf', install_dir: 'lib/sysusers.d')
