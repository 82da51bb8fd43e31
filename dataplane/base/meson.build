sources += files('arena.c', 'clock.c', 'memory.c', 'quantity.c', 'schema.c', 'speller.c', 'thread.c')
deps += dependency('libdpdk', include_type: 'system')
