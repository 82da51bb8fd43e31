sources += files(
  'anneal.c',
  'auto_pin.c',
  'experiment.c',
  'goal.c',
  'live_tuner.c',
  'one_core.c',
  'proposal.c',
  'sampler.c',
  'workload.c',
)
