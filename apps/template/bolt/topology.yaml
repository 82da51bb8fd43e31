name: hops
parameters:
  input: [] # captures: gale run topology.yaml FILE
  ports: [] # or interfaces: gale run topology.yaml -i eth0
  least: 0
plugins: [bolt.so]
spouts:
  wire: {type: packets, input: "${input}", ports: "${ports}"}
bolts:
  guess: {type: hops, from: wire, least: "${least}"}
  per_distance:
    type: aggregate
    from: guess
    by: [hops]
    compute: {packets: count, sources: distinct(src)}
  out: {type: print, from: per_distance}
