sources += files('alert.c', 'csv_reader.c', 'filter.c', 'lookup.c', 'lookup_table.c', 'project.c')
deps += cc.find_library('csv')
