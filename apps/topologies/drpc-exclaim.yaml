# Serves one function over HTTP, which answers with its argument and an exclamation mark.
#   gale run drpc-exclaim.yaml --set listen=127.0.0.1:3774
#   gale drpc exclaim hello        or        curl http://127.0.0.1:3774/drpc/exclaim/hello
name: drpc-exclaim
parameters: {listen: null}
spouts:
  calls: {type: drpc, listen: "${listen}", functions: [exclaim]}
bolts:
  exclaim: {type: project, from: calls, compute: {result: 'args + "!"'}}
  reply: {type: drpc_return, from: exclaim}
