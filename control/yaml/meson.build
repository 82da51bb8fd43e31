sources += files('document.c', 'load.c', 'parameters.c', 'plugin.c', 'write.c')
deps += [dependency('yaml-0.1'), dependency('dl')]
