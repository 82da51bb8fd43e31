sources += files('latency.c', 'model.c', 'search.c', 'trial.c', 'tune.c')
