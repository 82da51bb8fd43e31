# Prints each message of a Redis list. A message leaves Redis only once its line has been written.
#   gale run redis-echo.yaml --set redis=127.0.0.1:6379 --set list=jobs
name: redis-echo
parameters: {redis: null, list: null}
spouts:
  queue: {type: redis, redis: "${redis}", lists: ["${list}"]}
bolts:
  out: {type: print, from: queue, fields: [message], format: json}
