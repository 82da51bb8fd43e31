# The sources that send the most bytes, in each window.
#   gale run talkers --set input=monday.pcap
#   gale run talkers --set ports=eth1 --set by=dst --set by=dport
name: talkers
parameters:
  input: [] # captures, or
  ports: [] # interfaces and devices
  loop: []
  filter: [] # as for tcpdump
  by: src
  window: 1s
  top: 10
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
