name: ddos
description: >-
  Raises an alarm for an address that is flooded. It prints the alarm, posts it, and keeps a
  sample of the packets. The alarm clears once the flood has stopped.
examples:
  - gale run ddos -i eth1 --set webhook=https://example.net/hook --set samples=ddos.pcap
parameters:
  input: []
  ports: []
  loop: []
  filter: []
  webhook: {help: the URL to post to; give a secret one with --set-file}
  samples: {help: the capture to write}
  pps: {default: 100k, help: the packets a second that make a flood}
  bps: {default: 1G, help: the bits a second that make a flood}
  for: {default: 3s, help: how long a flood lasts before the alarm}
  clear_after: {default: 10s, help: how long it has stopped before the alarm clears}
spouts:
  wire:
    type: packets
    input: "${input}"
    ports: "${ports}"
    loop: "${loop}"
    filter: "${filter}"
bolts:
  per_target:
    type: aggregate
    from: wire
    by: [dst]
    window: 1s
    compute: {pps: count, bytes: sum(bytes)}
  rates: {type: project, from: per_target, keep: [window, dst, pps], compute: {bps: bytes * 8}}
  flood:
    type: alert
    from: rates
    by: [dst]
    when: pps >= ${pps} or bps >= ${bps}
    for: "${for}"
    clear_after: "${clear_after}"
  out: {type: print, from: flood}
  post: {type: webhook, from: flood, url: "${webhook}"}
  sample: {type: pcap, from: [wire, flood], file: "${samples}", max_size: 1G}
