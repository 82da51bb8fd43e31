unit_sources += files('periods.c', 'tuner.c', 'verdicts.c')
