# Word count with the splitting done in Python, by two child processes.
#   gale run python-wordcount.yaml --set input=FILE
name: python-wordcount
parameters: {input: null}
spouts:
  text: {type: lines, input: "${input}"}
bolts:
  words:
    type: shell_bolt
    from: [{component: text, grouping: shuffle}]
    parallelism: 2
    command: python3
    script: split_words.py
    output: [word]
  counts: {type: aggregate, from: words, by: [word], compute: {count: count}}
  out: {type: print, from: counts, format: json}
