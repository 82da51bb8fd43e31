if get_option('fuzz')
  subdir('fuzz')
endif

criterion = dependency('criterion', required: get_option('tests'))
if not criterion.found()
  subdir_done()
endif

# Each folder adds its Criterion files to this.
unit_sources = []
unit_libraries = []
subdir('engine')
subdir('packet')
subdir('port')
subdir('state')
subdir('language')
subdir('text')
subdir('sources')
subdir('observe')
subdir('cluster')
subdir('time')

unit = executable(
  'unit',
  unit_sources,
  link_with: unit_libraries,
  dependencies: [core_dep, cluster_dep, criterion],
)
test('unit', unit, env: {'ASAN_OPTIONS': 'abort_on_error=1'}, timeout: 600)
# Tables have loops for each level of vector instructions.
foreach feature : ['AVX512F', 'AVX2']
  test(
    'tables-without-' + feature.to_lower(),
    unit,
    args: ['--filter', 'table/*'],
    env: {'GLIBC_TUNABLES': 'glibc.cpu.hwcaps=-' + feature},
    timeout: 600,
  )
endforeach
