# Lines of JSON stand in for packets, so that a test can write any row that it wants.
parameters: {input: null, tasks: 1}
plugins: [keyed.so]
spouts:
  typed: {type: lines, input: "${input}"}
bolts:
  wire: {type: parse, from: typed, fields: {src: ip, ttl: u8}}
  watch: {type: ttl_watch, from: wire, parallelism: "${tasks}"}
  out: {type: print, from: watch, format: json}
