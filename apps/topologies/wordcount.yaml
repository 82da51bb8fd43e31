# Counts the words of a text.
#   gale run wordcount --set input=book.txt
name: wordcount
parameters:
  input: null # a file, or - for standard input
  loop: 1
spouts:
  lines: {type: lines, input: "${input}", loop: "${loop}"}
bolts:
  split: {type: split, from: lines}
  count: {type: aggregate, from: split, by: [word], compute: {count: count}}
  print: {type: print, from: count, format: json}
