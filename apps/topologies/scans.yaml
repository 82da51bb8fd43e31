name: scans
description: >-
  Sources that try to open TCP connections to many hosts or ports.
examples:
  - gale run scans monday.pcap --set hosts=20
parameters:
  input: []
  ports: []
  loop: []
  filter: []
  window: {default: 10s, help: the time in which they are counted}
  hosts: {default: 100, help: a source that tries this many different hosts is reported}
  services: {default: 100, help: a source that tries this many different ports is reported}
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
