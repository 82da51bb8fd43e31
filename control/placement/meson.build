sources += files('plan.c', 'planner.c')
