foreach unit : ['gale@.service', 'gale-nimbus.service', 'gale-supervisor.service']
  configure_file(
    input: unit + '.in',
    output: unit,
    configuration: {'bindir': get_option('prefix') / get_option('bindir')},
    install_dir: 'lib/systemd/system',
  )
endforeach
install_data('gale.conf', install_dir: 'lib/sysusers.d')
