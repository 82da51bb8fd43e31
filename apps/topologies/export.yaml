# Sends flow records to an IPFIX collector.
#   gale run export --set ports=eth1 --set collector=127.0.0.1:4739
name: export
parameters:
  input: [] # captures, or
  ports: [] # interfaces and devices
  loop: []
  filter: [] # as for tcpdump
  collector: null # HOST:PORT
  idle: 30s
  active: 300s
  rate: [] # messages a second; by default few enough for any collector, and 0 for no limit
spouts:
  wire:
    type: packets
    input: "${input}"
    ports: "${ports}"
    loop: "${loop}"
    filter: "${filter}"
bolts:
  flows:
    type: aggregate
    from: wire
    by: [src, dst, proto, sport, dport, icmp_type, icmp_code]
    idle: "${idle}"
    max_age: "${active}"
    compute:
      packets: count
      bytes: sum(bytes)
      first: min(time)
      last: max(time)
      tcp_flags: or(tcp_flags)
  out: {type: ipfix, from: flows, collector: "${collector}", rate: "${rate}"}
