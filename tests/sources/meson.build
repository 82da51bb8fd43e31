foreach plugin : ['counting', 'fragile']
  shared_module(
    plugin,
    plugin + '.c',
    name_prefix: '',
    include_directories: public_includes,
    gnu_symbol_visibility: 'hidden',
  )
endforeach
executable('kafka_mock', 'kafka_mock.c', dependencies: rdkafka)
