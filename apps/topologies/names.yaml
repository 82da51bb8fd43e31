# The traffic of each name: TLS and QUIC server names, HTTP hosts and DNS questions. Connections
# without one are counted under the empty name.
#   gale run names --set input=monday.pcap
#   gale run names --set ports=eth1 --set window=10s --set top=20
name: names
parameters:
  input: [] # captures, or
  ports: [] # interfaces and devices
  loop: []
  filter: [] # as for tcpdump
  window: 1m
  top: 100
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
