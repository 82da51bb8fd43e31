sources += files(
  'columns.c',
  'csv.c',
  'grid.c',
  'ipfix.c',
  'ipfix_encoder.c',
  'print.c',
  'prometheus.c',
  'prometheus_declare.c',
  'prometheus_server.c',
  'report.c',
  'sequencer.c',
  'webhook.c',
)
