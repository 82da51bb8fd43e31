name: hops
parameters:
  input: null # a capture: gale run topology.yaml --set input=FILE
  least: 0
plugins: [bolt.so]
spouts:
  wire: {type: packets, input: "${input}"}
bolts:
  guess: {type: hops, from: wire, least: "${least}"}
  per_distance:
    type: aggregate
    from: guess
    by: [hops]
    compute: {packets: count, sources: distinct(src)}
  out: {type: print, from: per_distance}
