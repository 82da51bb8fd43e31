sources += files(
  'device_clock.c',
  'driver.c',
  'eal.c',
  'ethdev.c',
  'ethdev_plan.c',
  'ethdev_start.c',
  'host.c',
  'interface.c',
  'kernel.c',
  'memif_guard.c',
  'monitor.c',
  'name.c',
  'pci.c',
  'ports.c',
  'reader.c',
  'xdp.c',
)
deps += [dependency('libbpf'), dependency('libmnl'), dependency('libxdp')]
