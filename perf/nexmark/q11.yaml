# User sessions: how many bids each person made before a pause of 10 s.
parameters: {input: null}
spouts:
  lines: {type: lines, input: "${input}"}
bolts:
  events:
    type: parse
    from: lines
    time: time
    fields: {time: time, type: u8, bidder: u64}
    defaults: {bidder: 0}

  bids: {type: filter, from: events, where: type == 2}
  sessions: {type: aggregate, from: bids, by: [bidder], idle: 10s, compute: {bids: count, first: min(time), last: max(time)}}
  result: {type: project, from: sessions, keep: [bidder, bids, first, end], compute: {end: last + 10s}}
  out: {type: print, from: result, format: json}
