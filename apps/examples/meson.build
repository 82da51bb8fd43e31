foreach name : ['wordcount', 'reliable', 'reliable-wordcount']
  executable(name, name + '.c', dependencies: gale_dep)
endforeach
