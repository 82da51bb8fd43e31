name: health
description: >-
  Round trips, retransmissions, resets and failures of each TCP server. Those with the most
  trouble come first.
examples:
  - gale run health monday.pcap
  - gale run health -i eth1 --set window=10s --set by=dst
parameters:
  input: []
  ports: []
  loop: []
  filter: []
  by: {default: [dst, dport], help: the fields that name a server}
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
  connections: {type: connections, from: wire, interim: "${window}"}
  only_tcp: {type: filter, from: connections, where: proto == tcp}
  # A long connection gives a row in each window. Its start counts in the first of them, and its
  # outcome in the last.
  judged:
    type: project
    from: only_tcp
    compute:
      new: not continued
      handshake: if(rtt > 0 and not continued, rtt / 1ms, 0 / 0) # a quantile passes over NaN
      failure: not interim and (state in ["REJ", "RSTOS0"] or state == "S0" and src_flags & ACK == 0)
      reset: not interim and state in ["RSTO", "RSTR", "RSTRH"]
  servers:
    type: aggregate
    from: judged
    by: "${by}"
    window: "${window}"
    compute:
      connections: sum(new)
      failures: sum(failure)
      resets: sum(reset)
      rtt_p50_ms: quantile(handshake, 0.5)
      rtt_p99_ms: quantile(handshake, 0.99)
      retransmits: sum(retransmits)
      zero_windows: sum(zero_windows)
      packets: sum(packets)
      bytes: sum(bytes)
  worst: {type: top, from: servers, by: [failures, resets, retransmits, bytes], n: "${top}"}
  out: {type: print, from: worst}
