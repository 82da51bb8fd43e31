# Highest bid: the bids with the highest price of each 10 s.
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
  highest: {type: top, from: bids, window: 10s, by: price, n: 1, ties: true}
  result: {type: project, from: highest, keep: [auction, price, bidder, time, extra]}
  out: {type: print, from: result, format: json}
