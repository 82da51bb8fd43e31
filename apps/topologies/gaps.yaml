name: gaps
description: >-
  Gaps in the sequence numbers of multicast feeds. The defaults are for RTP. MoldUDP64 is
  offset=10 width=8 count_offset=18 count_width=2. The work is done by a plugin in C (sequence.c).
examples:
  - gale run gaps video.pcap
parameters:
  input: []
  ports: []
  loop: []
  filter: []
  groups: {default: "224.0.0.0/4, ff00::/8", help: the destinations to look at}
  offset: {default: 2, help: where the sequence number is in the UDP payload}
  width: {default: 2, help: its size in bytes}
  count_offset: {default: 0, help: where the packet's count of messages is}
  count_width: {default: 0, help: "its size in bytes, or 0 if packets are numbered"}
  little_endian: {default: false, help: whether both numbers are little-endian}
spouts:
  wire:
    type: packets
    input: "${input}"
    ports: "${ports}"
    loop: "${loop}"
    filter: "${filter}"
bolts:
  feeds: {type: filter, from: wire, where: "proto == udp and dst in [${groups}]"}
  gaps:
    type: sequence
    from: feeds
    offset: "${offset}"
    width: "${width}"
    count_offset: "${count_offset}"
    count_width: "${count_width}"
    little_endian: "${little_endian}"
  out: {type: print, from: gaps}
