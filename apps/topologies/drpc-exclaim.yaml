name: drpc-exclaim
description: >-
  Serves one function over HTTP, which adds an exclamation mark. Call it with `gale drpc exclaim
  hello`, or at /drpc/exclaim/hello.
examples:
  - gale run drpc-exclaim --set listen=127.0.0.1:3774
parameters:
  listen: {help: "the ADDRESS:PORT to serve on"}
spouts:
  calls: {type: drpc, listen: "${listen}", functions: [exclaim]}
bolts:
  exclaim: {type: project, from: calls, compute: {result: 'args + "!"'}}
  reply: {type: drpc_return, from: exclaim}
