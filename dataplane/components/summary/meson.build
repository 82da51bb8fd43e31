sources += files('json.c', 'page.c', 'summary.c', 'timeline.c')
