# Gaps in the sequence numbers of multicast feeds, found by a plugin in C (sequence.c).
#   gale run gaps --set input=video.pcap
# The defaults are for RTP. MoldUDP64 is offset=10 width=8 count_offset=18 count_width=2.
name: gaps
parameters:
  input: [] # captures, or
  ports: [] # interfaces and devices
  loop: []
  filter: [] # as for tcpdump
  groups: 224.0.0.0/4, ff00::/8
  offset: 2
  width: 2
  count_offset: 0
  count_width: 0
  little_endian: false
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
