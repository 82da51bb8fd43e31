#!/bin/sh
# `make test` runs this, with the gale command as its argument.
set -eu
gale=$1 work=$(mktemp -d)
trap 'rm -r "$work"' EXIT

# check TASKS EXPECTED adds its standard input to the file, and goes on from the last checkpoint.
check() {
	cat >>"$work/rows"
	got=$("$gale" run test.yaml "$work/rows" --set tasks="$1" --state "$work/state")
	[ "$got" = "$2" ] || { printf 'failed; it printed:\n%s\n' "$got"; exit 1; }
}

check 1 '{"src":"192.0.2.1","was":57,"ttl":55}' <<'END'
{"src": "192.0.2.1", "ttl": 57}
{"src": "192.0.2.2", "ttl": 120}
{"src": "192.0.2.1", "ttl": 55}
END

# A second run, with more tasks, still knows both sources.
check 3 '{"src":"192.0.2.2","was":120,"ttl":64}' <<'END'
{"src": "192.0.2.1", "ttl": 55}
{"src": "192.0.2.2", "ttl": 64}
END
echo passed
