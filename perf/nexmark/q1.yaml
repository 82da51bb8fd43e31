# Currency conversion: each bid, with its price in euros.
parameters: {input: null}
spouts:
  lines: {type: lines, input: "${input}"}
bolts:
  events:
    type: parse
    from: lines
    time: time
    fields: {time: time, type: u8, auction: u64, bidder: u64, price: u64, extra: text}
    defaults: {auction: 0, bidder: 0, price: 0}

  bids: {type: filter, from: events, where: type == 2}
  result: {type: project, from: bids, keep: [auction, bidder, price, time, extra], compute: {price: price * 0.908}}
  out: {type: print, from: result, format: json}
