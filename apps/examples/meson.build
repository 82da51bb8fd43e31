foreach name : ['wordcount', 'reliable', 'reliable-wordcount']
  executable(name, name + '.c', dependencies: gale_dep)
endforeach
executable('reach', 'reach.c', dependencies: gale_dep)
