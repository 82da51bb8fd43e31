unit_sources += files('channel.c', 'folder.c', 'package.c', 'schedule.c')
shared_module('probe', 'probe.c', name_prefix: '', include_directories: public_includes)
