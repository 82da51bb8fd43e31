unit_sources += files('counters.c', 'periods.c', 'tuner.c', 'verdicts.c')
