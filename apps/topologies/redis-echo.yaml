name: redis-echo
description: >-
  Prints each message of a Redis list. A message leaves Redis only once its line has been written.
examples:
  - gale run redis-echo --set redis=127.0.0.1:6379 --set list=jobs
parameters:
  redis: {help: "the server's HOST:PORT"}
  list: {help: the list to read}
spouts:
  queue: {type: redis, redis: "${redis}", lists: ["${list}"]}
bolts:
  out: {type: print, from: queue, fields: [message], format: json}
