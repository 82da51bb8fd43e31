sources += files(
  'carry.c',
  'declare.c',
  'devices.c',
  'input_size.c',
  'inputs.c',
  'layout.c',
  'load.c',
  'node.c',
  'options.c',
  'outputs.c',
  'pins.c',
  'registry.c',
)
