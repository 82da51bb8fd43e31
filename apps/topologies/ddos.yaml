# Raises an alarm for an address that is flooded: prints it, posts it, and keeps a sample of the
# packets. It clears once the flood has stopped.
#   gale run ddos --set ports=eth1 --set webhook=https://example.net/hook --set samples=ddos.pcap
# If the URL is a secret, give it with --set-file webhook=FILE.
name: ddos
parameters:
  input: [] # captures, or
  ports: [] # interfaces and devices
  loop: []
  filter: [] # as for tcpdump
  webhook: null # a URL
  samples: null # the capture to write
  pps: 100k # a flood is this many packets a second,
  bps: 1G # or this many bits
  for: 3s
  clear_after: 10s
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
