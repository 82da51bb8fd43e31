unit_sources += files('device_clock.c', 'ethdev_plan.c', 'name.c')

shared_module('fake-nic', 'fake_nic.c', name_prefix: '', dependencies: deps)
