# New users: the people who opened an auction in the same 10 s in which they registered.
parameters: {input: null}
spouts:
  lines: {type: lines, input: "${input}"}
bolts:
  events:
    type: parse
    from: lines
    time: time
    fields: {time: time, type: u8, id: u64, name: text, seller: u64}
    defaults: {id: 0, name: "", seller: 0}

  people: {type: filter, from: events, where: type == 0}
  auctions: {type: filter, from: events, where: type == 1}
  sellers: {type: join, from: [people, auctions], by: [id], right_by: [seller], window: 10s, once: true}
  result: {type: project, from: sellers, keep: [id, name, window]}
  out: {type: print, from: result, format: json}
