name: microbursts
description: >-
  The busiest 100 us of each second, beside its mean. Rates are in bits a second of line time, for
  each port.
examples:
  - gale run microbursts monday.pcap --set above=5G
parameters:
  input: []
  ports: []
  loop: []
  filter: []
  slot: {default: 100us, help: the length of a burst}
  window: {default: 1s, help: the length of a window}
  above: {default: 0, help: print only the windows whose peak reaches this many bits a second}
spouts:
  wire:
    type: packets
    input: "${input}"
    ports: "${ports}"
    loop: "${loop}"
    filter: "${filter}"
bolts:
  # The slot slides with each packet, in a plugin in C (peak.c).
  slots: {type: peak, from: wire, slot: "${slot}", window: "${window}"}
  windows:
    type: aggregate
    from: slots
    by: [port]
    window: "${window}"
    compute: {peak_packets: max(peak_packets), peak_bytes: max(peak_bytes), mean_bytes: rate(bytes)}
  rates:
    type: project
    from: windows
    keep: [window, port, peak_packets]
    compute:
      peak_bps: round(peak_bytes * 8 * (1s / ${slot}))
      mean_bps: round(mean_bytes * 8)
  bursts: {type: filter, from: rates, where: "peak_bps >= ${above}"}
  out: {type: print, from: bursts}
