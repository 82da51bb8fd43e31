# Last bid: each person's latest bid in each auction.
parameters: {input: null}
spouts:
  lines: {type: lines, input: "${input}"}
bolts:
  events:
    type: parse
    from: lines
    time: time
    fields: {time: time, type: u8, auction: u64, bidder: u64, price: u64, channel: text, url: text, extra: text}
    defaults: {auction: 0, bidder: 0, price: 0, channel: "", url: ""}

  bids: {type: filter, from: events, where: type == 2}
  result:
    type: aggregate
    from: bids
    by: [bidder, auction]
    compute: {price: last(price), channel: last(channel), url: last(url), time: last(time), extra: last(extra)}
  out: {type: print, from: result, format: json}
