# Each customer's 95th percentile of 5-minute rates in each calendar month, in bits a second.
#   gale run billing --set input=captures/ --set customers=prefixes.csv --set time_zone=Europe/Berlin
#   gale run billing --set ports=eth0 --set customers=prefixes.csv --state /var/lib/gale/billing
# `billed` is the greater of the percentiles in (to the customer) and out. Five minutes without a
# packet are a sample of zero. Time that the input does not cover gives no samples.
name: billing
parameters:
  input: [] # captures, or
  ports: [] # interfaces and devices
  loop: []
  filter: [] # as for tcpdump
  customers: null # a CSV file with the columns prefix and customer, such as customers.csv
  time_zone: UTC
  period: 1mo
  sample: 5m
  quantile: 0.95
  lateness: 1m # a packet that is further out of order than this is not billed
spouts:
  wire:
    type: packets
    input: "${input}"
    ports: "${ports}"
    loop: "${loop}"
    filter: "${filter}"
    lateness: "${lateness}"
bolts:
  # Packets of no customer are kept until the end, since they too show what time the input covers.
  to_customer: &by_address
    type: lookup
    from: wire
    key: dst
    file: "${customers}"
    column: prefix
    add: {customer: customer}
  from_customer: {<<: *by_address, key: src, miss: drop}
  inbound:
    type: project
    from: to_customer
    keep: [time, customer]
    compute: {bits_in: bytes * 8, bits_out: bytes * 0}
  outbound:
    type: project
    from: from_customer
    keep: [time, customer]
    compute: {bits_in: bytes * 0, bits_out: bytes * 8}

  rates:
    type: aggregate
    from: [inbound, outbound]
    by: [customer]
    window: "${sample}"
    compute: {rate_in: rate(bits_in), rate_out: rate(bits_out)}
  # A late row would be a second sample of the same five minutes.
  on_time: {type: filter, from: rates, where: not late}
  percentiles:
    type: aggregate
    from: on_time
    by: [customer]
    window: "${period}"
    time_zone: "${time_zone}"
    count_empty: true
    compute:
      samples: count
      bps_in: exact_quantile(rate_in, ${quantile})
      bps_out: exact_quantile(rate_out, ${quantile})

  known: {type: filter, from: percentiles, where: "customer != ''"}
  bill: {type: project, from: known, compute: {billed: "max(bps_in, bps_out)"}}
  out: {type: print, from: bill}
