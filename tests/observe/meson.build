unit_sources += files('counters.c', 'periods.c', 'pinning.c', 'tuner.c', 'verdicts.c')
