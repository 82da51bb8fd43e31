# Local item suggestion: who in three states sells in one category. The interval covers the whole input.
parameters: {input: null}
spouts:
  lines: {type: lines, input: "${input}"}
bolts:
  events:
    type: parse
    from: lines
    time: time
    fields: {time: time, type: u8, id: u64, name: text, city: text, state: text, seller: u64, category: u32}
    defaults: {id: 0, name: "", city: "", state: "", seller: 0, category: 0}

  auctions: {type: filter, from: events, where: type == 1 and category == 10}
  people: {type: filter, from: events, where: 'type == 0 and state in ["OR", "ID", "CA"]'}
  sellers: {type: join, from: [auctions, people], by: [seller], right_by: [id], within: 24h}
  result:
    type: project
    from: sellers
    keep: [name, city, state, id]
    compute: {name: right_name, city: right_city, state: right_state}
  out: {type: print, from: result, format: json}
