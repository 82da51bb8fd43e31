name: talkers
description: >-
  The sources that send the most bytes, in each window.
examples:
  - gale run talkers monday.pcap
  - gale run talkers -i eth1 --set by=dst --set by=dport
parameters:
  input: []
  ports: []
  loop: []
  filter: []
  by: {default: src, help: a field to count by; repeat it for several}
  window: {default: 1s, help: the length of a window}
  top: {default: 10, help: how many rows to print for each window}
spouts:
  wire:
    type: packets
    input: "${input}"
    ports: "${ports}"
    loop: "${loop}"
    filter: "${filter}"
bolts:
  totals:
    type: aggregate
    from: wire
    by: "${by}"
    window: "${window}"
    compute: {packets: count, bytes: sum(bytes)}
  largest: {type: top, from: totals, by: [bytes], n: "${top}"}
  out: {type: print, from: largest}
