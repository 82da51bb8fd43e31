# Top ten: the ten highest bids of each auction.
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
  ranked: {type: top, from: bids, per: [auction], by: price, n: 10, rank: rank}
  result: {type: project, from: ranked, keep: [auction, bidder, price, channel, url, time, extra, rank]}
  out: {type: print, from: result, format: json}
