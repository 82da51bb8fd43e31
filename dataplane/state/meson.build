sources += files('account.c', 'arena.c', 'block.c', 'index.c', 'table.c')
