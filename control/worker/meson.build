sources += files('change.c', 'user.c', 'worker.c')
sources += files(
  'checkpoint/checkpoints.c',
  'checkpoint/delivered.c',
  'checkpoint/file.c',
  'checkpoint/folder.c',
  'checkpoint/restore.c',
  'checkpoint/team.c',
)
