name: export
description: >-
  Sends flow records to an IPFIX collector.
examples:
  - gale run export -i eth1 --set collector=127.0.0.1:4739
parameters:
  input: []
  ports: []
  loop: []
  filter: []
  collector: {help: "its HOST:PORT"}
  idle: {default: 30s, help: a flow ends after this long without a packet}
  active: {default: 300s, help: a long flow is reported this often}
  rate:
    default: []
    help: messages a second, or 0 for no limit; by default few enough for any collector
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
