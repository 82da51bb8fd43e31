sources += files('alert.c', 'directory.c', 'filter.c', 'lookup.c', 'project.c', 'sheet.c')
deps += cc.find_library('csv')
