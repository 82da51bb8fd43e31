project(
  'gale',
  'c',
  version: '0.1.0',
  license: 'BSD-3-Clause',
  meson_version: '>= 1.0',
  default_options: ['c_std=gnu11', 'warning_level=2', 'optimization=3', 'debug=true'],
)

cc = meson.get_compiler('c')
plugin_dir = get_option('libdir') / 'gale'
libexec_dir = get_option('libexecdir') / 'gale'
add_project_arguments(
  '-D_GNU_SOURCE',
  '-DGALE_VERSION="@0@"'.format(meson.project_version()),
  '-DGALE_PLUGIN_DIR="@0@"'.format(get_option('prefix') / plugin_dir),
  '-DGALE_DATA_DIR="@0@"'.format(get_option('prefix') / get_option('datadir') / 'gale'),
  '-Wshadow',
  '-Wstrict-prototypes',
  '-Wmissing-prototypes',
  '-Wno-missing-field-initializers',
  # Rows are read through whichever struct or kind a component declares.
  '-fno-strict-aliasing',
  '-fno-semantic-interposition',
  '-fno-plt',
  language: 'c',
)
# DPDK's -march would also tune for that old CPU, whose bsf is slow on today's.
add_project_arguments(cc.get_supported_arguments('-mtune=generic'), language: 'c')
if get_option('fuzz')
  add_project_arguments('-fsanitize=fuzzer-no-link', language: 'c')
endif
if get_option('b_sanitize') == 'thread'
  add_project_arguments('-DRTE_USE_C11_MEM_MODEL', language: 'c')
endif

public_includes = include_directories('include')
includes = [public_includes, include_directories('.')]

# For programs only: a library cannot load it late, and sanitizers bring their own allocator.
# The loader looks for each symbol in the order of linking, so libc follows at once.
allocator = []
if get_option('b_sanitize') == 'none'
  allocator = declare_dependency(
    link_args: '-Wl,--push-state,--no-as-needed,-ljemalloc,-lc,--pop-state',
  )
endif

# The layers, lowest first. Each may call only those before it. A folder's meson.build adds to
# `sources` and `deps`, and .ci/includes holds headers to the same order.
layers = [
  'dataplane/base',
  'dataplane/value',
  'dataplane/runtime',
  'dataplane/state',
  'dataplane/graph',
  'dataplane/io',
  'dataplane/expr',
  'dataplane/packet',
  'dataplane/port',
  'dataplane/components',
  'control/topology',
  'control/placement',
  'control/worker',
  'control/observe',
  'control/pinning',
  'control/run',
  'control/doctor',
  'control/tune',
  'control/cluster',
]

# Nothing uses the layer-* libraries. They are linked only to fail if a layer calls one above it.
link_check = {'link_args': '-s', 'build_by_default': get_option('b_lundef')}

deps = [dependency('threads'), cc.find_library('m')]
archives = []
foreach layer : layers
  core = archives
  core_deps = deps
  sources = []
  subdir(layer)
  name = layer.split('/')[1]
  # The standard components see only the public headers, and only what the layers below export.
  public_only = name == 'components'
  archive = static_library(
    name,
    sources,
    include_directories: public_only ? public_includes : includes,
    dependencies: deps,
    gnu_symbol_visibility: 'hidden',
    pic: true,
  )
  below = core
  if public_only
    below = shared_library('layer-api', link_whole: core, kwargs: link_check, dependencies: deps)
  endif
  shared_library(
    'layer-' + name,
    link_whole: archive,
    link_with: below,
    kwargs: link_check,
    dependencies: deps,
  )
  archives += archive
endforeach

# The core is all below the last layer, the cluster, which only gale-cluster and the tests link.
cluster_dep = declare_dependency(link_with: archives[-1], dependencies: deps)
deps = core_deps

plugins = {} # name: {'sources': ..., 'deps': ...}; each becomes gale-NAME.so
subdir('dataplane/plugins')

libgale = shared_library(
  'gale',
  link_whole: core,
  dependencies: deps,
  link_args: '-Wl,-Bsymbolic-functions',
  version: meson.project_version(),
  install: true,
)

# Programs that use only the public API.
gale_dep = declare_dependency(
  link_with: libgale,
  include_directories: public_includes,
  dependencies: allocator,
)
# The command and the tests, which also use internals, and lend the API to plugins.
core_dep = declare_dependency(
  link_whole: core,
  link_args: '-rdynamic',
  include_directories: includes,
  dependencies: [allocator, deps],
)

subdir('apps')
subdir('perf')

foreach name, plugin : plugins
  module = shared_module(
    'gale-' + name,
    plugin['sources'],
    name_prefix: '',
    include_directories: public_includes,
    dependencies: plugin['deps'],
    gnu_symbol_visibility: 'hidden',
    install: true,
    install_dir: plugin_dir,
  )
  # A module may leave symbols undefined, so this checks that libgale exports all that it uses.
  shared_library(
    'layer-plugin-' + name,
    objects: module.extract_all_objects(recursive: false),
    link_with: libgale,
    kwargs: link_check,
    dependencies: plugin['deps'],
  )
endforeach

install_subdir('include/gale', install_dir: get_option('includedir'))
import('pkgconfig').generate(
  name: 'gale',
  description: 'Stream topologies on DPDK lcores',
  version: meson.project_version(),
  libraries: ['-L${libdir}', '-lgale'],
)

gale = executable('gale', cli_local_sources, dependencies: cli_dep, install: true)
executable(
  'gale-cluster',
  cli_cluster_sources,
  dependencies: [cli_dep, cluster_dep],
  install: true,
  install_dir: libexec_dir,
)

# The command writes these from its verbs' declarations.
if meson.can_run_host_binaries() and get_option('b_sanitize') == 'none'
  foreach verb, file : {
    'manual': ['gale.1', get_option('mandir') / 'man1'],
    'completion': ['gale.bash', get_option('datadir') / 'bash-completion/completions'],
  }
    custom_target(
      output: file[0],
      command: [gale, verb],
      capture: true,
      install: true,
      install_dir: file[1],
    )
  endforeach
endif

subdir('tests')
