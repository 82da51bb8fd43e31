# One-way delay, jitter and loss, from finding the packets of one tap again at another.
#   gale run latency --set input=before.pcap --set to_input=after.pcap
#   gale run latency --set ports=eth1 --set to_ports=eth2 --set filter='dst net 10.2.0.0/16'
name: latency
parameters:
  input: [] # the first tap: captures, or
  ports: [] # interfaces and devices
  to_input: [] # the second tap, likewise
  to_ports: []
  filter: [] # as for tcpdump, at both taps
  by: [src, dst]
  window: 1s
  max_delay: 1s # a packet that takes longer is lost
  lateness: [] # how far out of order a tap may be; less saves memory and time
  bytes: [] # compare only so many behind the IP header, if the taps cut packets differently
spouts:
  first_tap: &tap
    type: packets
    input: "${input}"
    ports: "${ports}"
    filter: "${filter}"
    lateness: "${lateness}"
  second_tap: {<<: *tap, input: "${to_input}", ports: "${to_ports}"}
bolts:
  # A plugin in C (identity.c) hashes what a router does not change.
  sent: {type: identity, from: first_tap, bytes: "${bytes}"}
  seen: {type: identity, from: second_tap, bytes: "${bytes}"}
  pairs:
    type: join
    from: [sent, seen]
    kind: left
    by: [identity]
    within: "${max_delay}"
    once: true # identical packets are paired in order
  # A packet that was under way at a stop is not lost.
  settled: {type: filter, from: pairs, where: matched or not partial}
  fates: {type: project, from: settled, keep: "${by}", compute: {delay_ns: right_time - time, lost: not matched}}
  losses:
    type: aggregate
    from: fates
    by: "${by}"
    window: "${window}"
    compute: {packets: count, lost: sum(lost), loss: mean(lost)}

  arrived: {type: filter, from: fates, where: not lost}
  successive: {type: delta, from: arrived, by: "${by}", fields: [delay_ns], within: 1m}
  changes:
    type: project
    from: successive
    keep: "${by}"
    compute: {us: delay_ns / 1us, change_ns: abs(delay_ns - previous_delay_ns), has_change: not is_first}
  delays:
    type: aggregate
    from: changes
    by: "${by}"
    window: "${window}"
    compute:
      min_us: min(us)
      mean_us: mean(us)
      p99_us: quantile(us, 0.99)
      max_us: max(us)
      change_ns: sum(change_ns)
      changes: sum(has_change)
  both: {type: join, from: [losses, delays], kind: left, by: "${by}"}
  report:
    type: project
    from: both
    keep: [window, "${by}", packets, lost, loss, min_us, mean_us, p99_us, max_us]
    compute: {jitter_us: change_ns / changes / 1us}
  out: {type: print, from: report}
