name: customers
description: >-
  Bits and packets of each customer prefix, in and out, in each window. After you edit the file of
  customers, `gale reload customers` applies it without losing a packet.
examples:
  - gale run customers monday.pcap --set customers=prefixes.csv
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
  lateness: {default: [], help: how long a window waits; 60s for flow records}
  customers: {help: "a CSV file with the columns prefix and customer, such as customers.csv"}
  window: {default: 1s, help: the length of a window}
spouts:
  wire:
    type: packets
    only_without: [collect, exports]
    input: "${input}"
    ports: "${ports}"
    loop: "${loop}"
    filter: "${filter}"
    lateness: "${lateness}"
  routers:
    type: collector
    only_with: [collect, exports]
    collect: "${collect}"
    exports: "${exports}"
    sampling: "${sampling}"
    sampling_override: "${sampling_override}"
    allow: "${allow}"
    lateness: "${lateness}"
bolts:
  to_customer: &by_address
    type: lookup
    from: [wire, routers]
    key: dst
    file: "${customers}"
    column: prefix
    add: {prefix: prefix}
    miss: drop
  from_customer: {<<: *by_address, key: src}

  totals_in: &totals
    type: aggregate
    from: to_customer
    by: [prefix]
    window: "${window}"
    compute: {packets: sum(packets), bytes: sum(bytes)}
  totals_out: {<<: *totals, from: from_customer}
  inbound: {type: project, from: totals_in, compute: {direction: "'in'"}}
  outbound: {type: project, from: totals_out, compute: {direction: "'out'"}}

  # Names are added to the totals, which costs far less than adding them to every packet.
  named:
    type: lookup
    from: [inbound, outbound]
    key: prefix
    file: "${customers}"
    column: prefix
    add: {customer: customer}
    defaults: {customer: (unknown)} # a reload took the prefix away within the window
  report:
    type: project
    from: named
    keep: [window, customer, prefix, direction, packets]
    compute: {bits: bytes * 8}
  out: {type: print, from: report}
