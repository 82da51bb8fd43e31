# Bits and packets of each customer prefix, in (to it) and out (from it), in each window.
#   gale run customers --set input=monday.pcap --set customers=prefixes.csv
# After editing the file, `gale reload customers` applies it without losing a packet.
name: customers
parameters:
  input: [] # captures, or
  ports: [] # interfaces and devices
  loop: []
  filter: [] # as for tcpdump
  customers: null # a CSV file with the columns prefix and customer, such as customers.csv
  window: 1s
spouts:
  wire:
    type: packets
    input: "${input}"
    ports: "${ports}"
    loop: "${loop}"
    filter: "${filter}"
bolts:
  to_customer: &lookup
    type: lookup
    from: wire
    key: dst
    file: "${customers}"
    column: prefix
    add: {customer: customer, prefix: prefix}
    miss: drop
  from_customer: {<<: *lookup, key: src}

  totals_in: &totals
    type: aggregate
    from: to_customer
    by: [customer, prefix]
    window: "${window}"
    compute: {packets: count, bytes: sum(bytes)}
  totals_out: {<<: *totals, from: from_customer}

  inbound:
    type: project
    from: totals_in
    keep: &fields [window, customer, prefix, direction, packets, bits]
    compute: {direction: "'in'", bits: bytes * 8}
  outbound:
    type: project
    from: totals_out
    keep: *fields
    compute: {direction: "'out'", bits: bytes * 8}
  out: {type: print, from: [inbound, outbound]}
