# How well each TCP server is reached: round trips, retransmissions, resets and failures. Those
# with the most trouble come first.
#   gale run health --set input=monday.pcap
#   gale run health --set ports=eth1 --set window=10s --set by=dst
name: health
parameters:
  input: [] # captures, or
  ports: [] # interfaces and devices
  loop: []
  filter: [] # as for tcpdump
  by: [dst, dport]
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
