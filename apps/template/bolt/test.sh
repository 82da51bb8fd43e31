#!/bin/sh
# `make test` runs this, with the gale command as its argument.
set -eu
got=$("$1" run test.yaml <<'END'
{"src": "192.0.2.1", "ttl": 57}
{"src": "192.0.2.2", "ttl": 64}
{"src": "2001:db8::1", "ttl": 250}
END
)
[ "$got" = "src,hops
192.0.2.1,7
2001:db8::1,5" ] || { printf 'failed; it printed:\n%s\n' "$got"; exit 1; }
echo passed
