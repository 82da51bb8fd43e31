name: billing
description: >-
  Each customer's 95th percentile of 5-minute rates in each calendar month. Rates are in bits a
  second, and `billed` is the greater of the percentiles in (to the customer) and out. Five
  minutes without a packet are a sample of zero. Time that the input does not cover gives no
  samples.
examples:
  - gale run billing captures/ --set customers=prefixes.csv --set time_zone=Europe/Berlin
  - gale run billing -i eth0 --set customers=prefixes.csv --state /var/lib/gale/billing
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
  customers: {help: "a CSV file with the columns prefix and customer, such as customers.csv"}
  time_zone: {default: UTC, help: where the months begin}
  period: {default: 1mo, help: what one bill covers}
  sample: {default: 5m, help: the time that one rate is taken over}
  quantile: {default: 0.95, help: the percentile as a fraction}
  lateness:
    default: 1m
    help: >-
      a packet that is further out of order than this is not billed; for flow records, set it above
      the routers' active timeout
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
  # Packets of no customer are kept until the end, since they too show what time the input covers.
  to_customer: &by_address
    type: lookup
    from: [wire, routers]
    key: dst
    file: "${customers}"
    column: prefix
    add: {customer: customer}
  from_customer: {<<: *by_address, key: src, miss: drop}

  totals_in: &totals
    type: aggregate
    from: to_customer
    by: [customer]
    window: "${sample}"
    compute: {speed: rate(bytes)}
  totals_out: {<<: *totals, from: from_customer}
  inbound: {type: project, from: totals_in, compute: {bits_in: speed * 8, bits_out: speed * 0}}
  outbound: {type: project, from: totals_out, compute: {bits_in: speed * 0, bits_out: speed * 8}}
  # A late row would be a second sample of the same five minutes.
  on_time: {type: filter, from: [inbound, outbound], where: not late}
  rates:
    type: aggregate
    from: on_time
    by: [customer]
    window: "${sample}"
    compute: {rate_in: sum(bits_in), rate_out: sum(bits_out)}
  percentiles:
    type: aggregate
    from: rates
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
