sources += files(
  'address_cell.c',
  'alert.c',
  'alert_raised.c',
  'alert_states.c',
  'alert_stores.c',
  'csv_addresses.c',
  'csv_dialect.c',
  'csv_json.c',
  'csv_layout.c',
  'csv_reader.c',
  'filter.c',
  'lookup.c',
  'lookup_csv.c',
  'lookup_mmdb.c',
  'lookup_table.c',
  'mapped_array.c',
  'project.c',
)
deps += [cc.find_library('csv'), dependency('zlib')]
# The library itself is loaded only when a database is opened.
deps += dependency('libmaxminddb').partial_dependency(compile_args: true)
