name: talkers
description: >-
  The sources that send the most bytes, in each window.
examples:
  - gale run talkers monday.pcap
  - gale run talkers -i eth1 --set by=dst --set by=dport
  - gale run talkers --collect 0.0.0.0:2055 --set window=1m
parameters:
  input: []
  ports: []
  loop: []
  filter: []
  collect: []
  exports: []
  sampling: []
  sampling_override: []
  allow: []
  lateness: {default: [], help: how long a window waits; 60s for flow records}
  by: {default: src, help: a field to count by; repeat it for several}
  window: {default: 1s, help: the length of a window}
  top: {default: 10, help: how many rows to print for each window}
spouts:
  wire:
    type: packets
    only_without: [collect, exports]
    input: "${input}"
    ports: "${ports}"
    loop: "${loop}"
    filter: "${filter}"
    lateness: "${lateness}"
  routers:
    type: collector
    only_with: [collect, exports]
    collect: "${collect}"
    exports: "${exports}"
    sampling: "${sampling}"
    sampling_override: "${sampling_override}"
    allow: "${allow}"
    lateness: "${lateness}"
bolts:
  totals:
    type: aggregate
    from: [wire, routers]
    by: "${by}"
    window: "${window}"
    compute: {packets: sum(packets), bytes: sum(bytes)}
  largest: {type: top, from: totals, by: [bytes], n: "${top}"}
  out: {type: print, from: largest}
