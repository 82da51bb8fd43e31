shared_module(
  'fragile',
  'fragile.c',
  name_prefix: '',
  include_directories: public_includes,
  gnu_symbol_visibility: 'hidden',
)
