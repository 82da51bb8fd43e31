# Each folder adds a plugin, which links only to the libraries that it names.
libevent = dependency('libevent')
jansson = dependency('jansson')
hiredis = dependency('hiredis')

# tail and devices each have a copy of the roster, which needs only hiredis's headers.
roster = declare_dependency(
  link_with: static_library(
    'roster',
    'roster/roster.c',
    include_directories: public_includes,
    dependencies: hiredis.partial_dependency(compile_args: true),
    gnu_symbol_visibility: 'hidden',
    pic: true,
  ),
  dependencies: hiredis.partial_dependency(compile_args: true),
)

subdir('clickhouse')
subdir('collector')
subdir('devices')
subdir('drpc')
subdir('exec')
subdir('flood')
subdir('kafka')
subdir('multilang')
subdir('redis')
subdir('tail')
