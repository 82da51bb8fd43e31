foreach name : ['wordcount', 'reliable', 'reliable-wordcount', 'reach']
  executable(name, name + '.c', dependencies: gale_dep)
endforeach
executable('embed', 'embed.c', dependencies: [gale_dep, dependency('libdpdk', include_type: 'system')])
shared_module('syns', 'syns.c', name_prefix: '', include_directories: public_includes)
