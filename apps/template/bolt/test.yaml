# Lines of JSON stand in for packets, so that a test can write any row that it wants.
plugins: [bolt.so]
spouts:
  typed: {type: lines, input: "-"}
bolts:
  wire: {type: parse, from: typed, fields: {src: ip, ttl: u8}}
  guess: {type: hops, from: wire, least: 1}
  out: {type: print, from: guess, format: csv}
