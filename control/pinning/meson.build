sources += files(
  'anneal.c',
  'auto_pin.c',
  'experiment.c',
  'goal.c',
  'live_tuner.c',
  'proposal.c',
  'sampler.c',
  'workload.c',
)
