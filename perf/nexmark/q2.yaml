# Selection: the bids for some of the auctions.
parameters: {input: null}
spouts:
  lines: {type: lines, input: "${input}"}
bolts:
  events:
    type: parse
    from: lines
    time: time
    fields: {time: time, type: u8, auction: u64, price: u64}
    defaults: {auction: 0, price: 0}

  chosen: {type: filter, from: events, where: type == 2 and auction % 123 == 0}
  result: {type: project, from: chosen, keep: [auction, price]}
  out: {type: print, from: result, format: json}
