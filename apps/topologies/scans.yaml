# Sources that try to open TCP connections to many hosts, or to many ports, in one window.
#   gale run scans --set input=monday.pcap --set hosts=20
name: scans
parameters:
  input: [] # captures, or
  ports: [] # interfaces and devices
  loop: []
  filter: [] # as for tcpdump
  window: 10s
  hosts: 100 # a source is reported from this many different hosts,
  services: 100 # or this many different ports
spouts:
  wire:
    type: packets
    input: "${input}"
    ports: "${ports}"
    loop: "${loop}"
    filter: "${filter}"
bolts:
  openings: {type: filter, from: wire, where: proto == tcp and tcp_flags & (SYN | ACK) == SYN}
  per_source:
    type: aggregate
    from: openings
    by: [src]
    window: "${window}"
    compute: {attempts: count, hosts: distinct(dst), services: distinct(dport)}
  scanners:
    type: filter
    from: per_source
    where: hosts >= ${hosts} or services >= ${services}
  out: {type: print, from: scanners}
