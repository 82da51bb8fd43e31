sources = files('detector.c', 'judge.c', 'limits.c', 'sampler.c', 'store.c', 'window.c')
plugins += {'flood': {'sources': sources, 'deps': cc.find_library('m')}}
