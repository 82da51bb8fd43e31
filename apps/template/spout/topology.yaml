name: probe
parameters:
  input: /proc/loadavg # gale run topology.yaml FILE
  every: 1s
plugins: [spout.so]
spouts:
  readings: {type: probe, file: "${input}", every: "${every}"}
bolts:
  out: {type: print, from: readings}
