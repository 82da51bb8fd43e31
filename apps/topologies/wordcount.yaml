name: wordcount
description: >-
  Counts the words of a text.
examples:
  - gale run wordcount book.txt
parameters:
  input: null
  loop: 1
spouts:
  lines: {type: lines, input: "${input}", loop: "${loop}"}
bolts:
  split: {type: split, from: lines}
  count: {type: aggregate, from: split, by: [word], compute: {count: count}}
  print: {type: print, from: count, format: json}
