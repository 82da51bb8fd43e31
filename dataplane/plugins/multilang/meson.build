sources = files(
  'bolt.c',
  'child.c',
  'declare.c',
  'describe.c',
  'mend.c',
  'protocol.c',
  'shell.c',
  'spout.c',
  'task_ids.c',
)
plugins += {'multilang': {'sources': sources, 'deps': jansson}}
