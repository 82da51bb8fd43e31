name: latency
description: >-
  One-way delay, jitter and loss between two taps. It finds the packets of the first tap, which is
  the input, again at the second. --filter applies to both.
examples:
  - gale run latency before.pcap --set to_input=after.pcap
  - gale run latency -i eth1 --set to_ports=eth2 --filter 'dst net 10.2.0.0/16'
parameters:
  input: []
  ports: []
  to_input: {default: [], help: the captures of the second tap}
  to_ports: {default: [], help: the ports of the second tap}
  filter: []
  by: {default: [src, dst], help: the fields to report by}
  window: {default: 1s, help: the length of a window}
  max_delay: {default: 1s, help: a packet that takes longer is lost}
  lateness: {default: [], help: how far out of order a tap may be; less saves memory and time}
  bytes:
    default: []
    help: compare only so many bytes behind the IP header, if the taps cut packets differently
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
