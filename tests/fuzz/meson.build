# Each C file here is a libFuzzer entry point; scripts/fuzz builds and runs them.
fs = import('fs')
multilang = meson.project_source_root() / 'dataplane/plugins/multilang'
more_sources = {
  'connections': files('../engine/connections.c', '../engine/probes.c'),
  'exports': collector_decoder,
  'multilang': files(multilang / 'protocol.c', multilang / 'mend.c'),
}
foreach file : run_command('find', meson.current_source_dir(), '-maxdepth', '1', '-name', '*.c', check: true).stdout().strip().split('\n')
  executable(
    'fuzz-' + fs.stem(file),
    fs.name(file),
    more_sources.get(fs.stem(file), []),
    c_args: '-Wno-missing-prototypes',
    link_args: '-fsanitize=fuzzer',
    dependencies: [core_dep, cluster_dep],
  )
endforeach
