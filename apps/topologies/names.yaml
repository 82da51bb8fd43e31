name: names
description: >-
  The traffic of each TLS or QUIC server name, HTTP host and DNS question. Connections without one
  are counted under the empty name.
examples:
  - gale run names monday.pcap
  - gale run names -i eth1 --set window=10s --set top=20
parameters:
  input: []
  ports: []
  loop: []
  filter: []
  window: {default: 1m, help: the length of a window}
  top: {default: 100, help: how many rows to print for each window}
spouts:
  wire:
    type: packets
    input: "${input}"
    ports: "${ports}"
    loop: "${loop}"
    filter: "${filter}"
bolts:
  # A long connection gives a row in each window, and is counted in the first.
  connections: {type: connections, from: wire, interim: "${window}"}
  rows: {type: project, from: connections, compute: {new: not continued}}
  totals:
    type: aggregate
    from: rows
    by: [name]
    window: "${window}"
    compute:
      connections: sum(new)
      clients: distinct(src)
      packets: sum(packets)
      sent: sum(src_bytes)
      received: sum(dst_bytes)
      bytes: sum(bytes)
  largest: {type: top, from: totals, by: [bytes], n: "${top}"}
  out: {type: print, from: largest}
