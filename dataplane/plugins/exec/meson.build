sources = files('arguments.c', 'exec.c', 'program.c', 'undo.c')
plugins += {'exec': {'sources': sources, 'deps': []}}
