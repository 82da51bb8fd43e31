sources += files('spread.c', 'transmit.c')
