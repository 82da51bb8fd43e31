parameters: {input: null}
plugins: [spout.so]
spouts:
  readings: {type: probe, file: "${input}", every: 10ms, count: 2}
bolts:
  out: {type: print, from: readings, fields: [text], format: csv}
