# Hot items: the auctions with the most bids in the last 10 s, every 2 s.
parameters: {input: null}
spouts:
  lines: {type: lines, input: "${input}"}
bolts:
  events:
    type: parse
    from: lines
    time: time
    fields: {time: time, type: u8, auction: u64}
    defaults: {auction: 0}

  bids: {type: filter, from: events, where: type == 2}
  counts: {type: aggregate, from: bids, by: [auction], window: 10s, slide: 2s}
  result: {type: top, from: counts, by: count, n: 1, ties: true}
  out: {type: print, from: result, format: json}
