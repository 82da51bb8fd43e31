name: blackhole
description: >-
  Announces a blackhole route for each of your own addresses that is flooded. The route is withdrawn
  when the alarm clears, and when Gale stops or is killed. With --state, the next run announces it
  again. It uses `ip route` unless you give other commands, one --set for each argument. On captures
  it only prints its alarms.
examples:
  - gale run blackhole -i eth1 --set prefixes=192.0.2.0/24 --set except=192.0.2.1 --state blackhole.state
parameters:
  input: []
  ports: []
  filter: []
  collect: []
  exports: []
  sampling: []
  sampling_override: []
  allow: []
  lateness: {default: 2s, help: how long a second waits for flow records}
  prefixes: {help: your own prefixes; no other address is ever announced}
  except: {default: [], help: addresses or prefixes that are never announced}
  limit: {default: 10, help: the most addresses that are announced at a time}
  force: {default: false, help: whether to run the commands on captures too}
  pps: {default: 100k, help: the packets a second that make a flood}
  bps: {default: 1G, help: the bits a second that make a flood}
  for: {default: 3s, help: how long a flood lasts before the announcement}
  # A blackhole upstream hides the flood from Gale, so this is also how long one lasts.
  clear_after: {default: 5m, help: how long no flood is seen before the withdrawal}
  # The protocol number marks these routes, so that no route of yours is replaced or removed.
  announce:
    default: [ip, route, prepend, blackhole, "{target}", proto, "250", metric, "{if(is_ipv4(dst), 0, 1)}"]
    help: the command that announces {target}, which is the address {dst} with /32 or /128
  withdraw:
    default: [ip, route, flush, table, all, type, blackhole, proto, "250", exact, "{target}"]
    help: the command that withdraws it
  withdraw_all:
    default: [ip, route, flush, table, all, type, blackhole, proto, "250"]
    help: the command that removes, at the start, what an earlier run has left
spouts:
  wire:
    type: packets
    only_without: [collect, exports]
    input: "${input}"
    ports: "${ports}"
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
  # A blackhole takes the address off the network, so only the full rates call for one.
  picked:
    type: flood_sampler
    from: [wire, routers]
    <<: &limits {pps: "${pps}", bps: "${bps}", syn_pps: "${pps}", amplification_bps: "${bps}"}
  attacks:
    type: flood_detector
    from: [per_target, picked]
    <<: *limits
    prefixes: "${prefixes}"
    except: "${except}"
    spread: 0
  flood:
    type: alert
    from: attacks
    by: [target]
    when: true
    for: "${for}"
    clear_after: "${clear_after}"
    repeat_on_restore: true
  out: {type: print, from: flood}
  # A restored alarm may be for an address that these parameters no longer allow.
  allowed:
    type: filter
    only_with: [ports, collect, force]
    from: flood
    where: dst in [${prefixes|quote}] and dst not in [${except|quote}]
  routes:
    type: exec
    from: allowed
    key: [target]
    command: "${announce}"
    undo: "${withdraw}"
    reset: "${withdraw_all}"
    limit: "${limit}"
