sources += files('json.c', 'page.c', 'summary.c', 'tables.c', 'timeline.c')
