cli_sources += files(
  'call.c',
  'check.c',
  'common.c',
  'components.c',
  'help.c',
  'input.c',
  'main.c',
  'manual.c',
  'new.c',
  'paths.c',
  'run.c',
  'shipped.c',
)
cli_deps += declare_dependency(
  compile_args: [
    '-DGALE_SOURCE_DIR="@0@"'.format(meson.project_source_root()),
    '-DGALE_BUILD_DIR="@0@"'.format(meson.project_build_root()),
    '-DGALE_INCLUDE_DIR="@0@"'.format(get_option('prefix') / get_option('includedir')),
    '-DGALE_LIBEXEC_DIR="@0@"'.format(get_option('prefix') / libexec_dir),
  ],
)
cli_sources += files(
  'list.c',
  'operate.c',
  'peek.c',
  'pin.c',
  'placement.c',
  'rebalance.c',
  'screen.c',
  'sheet.c',
  'stats.c',
  'switches.c',
  'top.c',
  'top_view.c',
  'tune.c',
  'tune_live.c',
)
cli_deps += dependency('ncursesw')
cli_sources += files('doctor.c', 'doctor_load.c')
cli_sources += files('replay.c')
cli_sources += files(
  'connections.c',
  'flows.c',
  'flows_keys.c',
  'flows_lookup.c',
  'flows_options.c',
  'flows_run.c',
  'flows_stages.c',
  'summary.c',
  'summary_stages.c',
)
cli_sources += files(
  'watch.c',
  'watch_filter.c',
  'watch_groups.c',
  'watch_keys.c',
  'watch_names.c',
  'watch_run.c',
  'watch_series.c',
  'watch_sink.c',
  'watch_traffic.c',
  'watch_view.c',
)
cli_sources += files('cluster.c')
cli_sources += files('drpc.c')

# gale and gale-cluster share all the files above, and differ in how they implement cluster.h.
cli_local_sources = files('cluster_exec.c')
cli_cluster_sources = files('cluster_verbs.c', 'submit.c')
