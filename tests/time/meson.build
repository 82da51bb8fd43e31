shared_module('stand-ins', 'stand_ins.c', name_prefix: '', include_directories: public_includes)
