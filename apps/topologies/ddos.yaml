name: ddos
description: >-
  Raises an alarm for an address or a prefix that is attacked, with the attack's kind, ports and
  top sources. It finds floods, SYN floods and amplification. It prints each alarm, and can post it
  and keep a sample of the packets. The alarm clears once the attack has stopped.
examples:
  - gale run ddos monday.pcap
  - gale run ddos -i eth1 --set prefixes=192.0.2.0/24 --set-file slack=slack-url --set samples=ddos.pcap
  - gale run ddos --collect 0.0.0.0:2055 --set webhook=https://example.net/hook
parameters:
  input: []
  ports: []
  loop: []
  filter: []
  collect: []
  exports: []
  sampling: []
  sampling_override: []
  allow: []
  lateness: {default: 2s, help: how long a second waits for flow records}
  prefixes: {default: [], help: "your own prefixes, so that traffic to others raises nothing"}
  except: {default: [], help: addresses or prefixes that raise nothing}
  webhook: {default: [], help: a URL to post each alarm's row to; give a secret one with --set-file}
  slack: {default: [], help: a URL to post each alarm to as a message for Slack}
  samples: {default: [], help: a capture to write some packets of each attack to}
  pps: {default: 100k, help: the packets a second that make a flood}
  bps: {default: 1G, help: the bits a second that make a flood}
  syn_pps: {default: [], help: the unanswered SYNs a second that make one; else a tenth of pps}
  amplification_bps: {default: [], help: the reflected bits a second that do; else a tenth of bps}
  spread: {default: 8, help: the fewest addresses that make an attack one on their prefix; 0 for never}
  for: {default: 3s, help: how long an attack lasts before the alarm}
  clear_after: {default: 10s, help: how long it has stopped before the alarm clears}
spouts:
  wire:
    type: packets
    only_without: [collect, exports]
    input: "${input}"
    ports: "${ports}"
    loop: "${loop}"
    filter: "${filter}"
  routers:
    type: collector
    only_with: [collect, exports]
    collect: "${collect}"
    exports: "${exports}"
    sampling: "${sampling}"
    sampling_override: "${sampling_override}"
    allow: "${allow}"
    # Records are counted when they come, at their own rates, so that an alarm waits for no stragglers.
    overdue: shift
    lateness: "${lateness}"
bolts:
  per_target:
    type: aggregate
    from: [wire, routers]
    by: [dst]
    window: 1s
    overflow: true # answers to spoofed sources can go to any number of addresses
    compute: {packets: sum(packets), bytes: sum(bytes)}
  picked:
    type: flood_sampler
    from: [wire, routers]
    <<: &limits
      pps: "${pps}"
      bps: "${bps}"
      syn_pps: "${syn_pps}"
      amplification_bps: "${amplification_bps}"
  attacks:
    type: flood_detector
    from: [per_target, picked]
    <<: *limits
    prefixes: "${prefixes}"
    except: "${except}"
    spread: "${spread}"
  flood:
    type: alert
    from: attacks
    by: [target]
    when: true
    for: "${for}"
    clear_after: "${clear_after}"
  out: {type: print, from: flood}
  post: {type: webhook, only_with: webhook, from: flood, url: "${webhook}"}
  chat:
    type: webhook
    only_with: slack
    from: flood
    url: "${slack}"
    body:
      text: >-
        *{if(raised, "Attack", "Attack over")}: {kind} on {target}*,
        {if(raised, "at", "last at")} {human(bps, "b/s")} and {human(pps, "pps")}.
        {if(dports == "", "", "Source ports: " + sports + ". Destination ports: " + dports + ". ")}Top sources: {sources}
  sample:
    type: pcap
    only_with: samples
    only_without: [collect, exports] # flow records have no packets to write
    from: [wire, flood]
    match: [dst=target]
    file: "${samples}"
    max_size: 1G
