unit_sources += files('device_clock.c', 'ethdev_plan.c', 'name.c', 'timeline.c')

# It is also preloaded into programs that have no sanitizer's runtime.
shared_module(
  'fake-nic',
  files('fake_nic.c', 'fake_nic_events.c', 'fake_nic_kernel.c', 'fake_nic_models.c'),
  name_prefix: '',
  c_args: '-fno-sanitize=all',
  link_args: '-fno-sanitize=all',
  dependencies: deps,
)

executable(
  'reuse-ports',
  'reuse.c',
  dependencies: [gale_dep, dependency('libdpdk', include_type: 'system')],
)
