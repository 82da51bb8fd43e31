name: ttl_watch
parameters:
  input: [] # captures: gale run topology.yaml FILE
  ports: [] # or interfaces: gale run topology.yaml -i eth0
plugins: [keyed.so]
spouts:
  wire: {type: packets, input: "${input}", ports: "${ports}"}
bolts:
  watch: {type: ttl_watch, from: wire}
  out: {type: print, from: watch}
