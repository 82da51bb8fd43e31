# The engine's own speed: spout -> shuffle -> forwarder -> fields -> sinks.
#   gale run perf/relay.yaml --set tuples=1000000000
name: relay
parameters:
  tuples: null
  reliable: false   # a tuple tree for each
  rate: 0           # tuples a second; 0 for no limit
  sinks: 2
spouts:
  numbers: {type: relay_numbers, tuples: "${tuples}", reliable: "${reliable}", rate: "${rate}"}
bolts:
  forward:
    type: relay_forward
    from: [{component: numbers, grouping: shuffle}]
  sink:
    type: relay_sum
    parallelism: "${sinks}"
    from: [{component: forward, grouping: fields, fields: [key]}]
  total: {type: aggregate, from: sink, compute: {tuples: sum(tuples), sum: sum(sum)}}
  out: {type: print, from: total, format: json}
