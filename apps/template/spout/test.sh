#!/bin/sh
# `make test` runs this, with the gale command as its argument.
set -eu
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT

echo 42 >"$work/reading"
got=$("$1" run test.yaml "$work/reading")
[ "$got" = "text
42
42" ] || { printf 'failed; it printed:\n%s\n' "$got"; exit 1; }

if "$1" run test.yaml "$work/missing" >/dev/null 2>&1; then
	echo "failed; a missing file went unnoticed"
	exit 1
fi
echo passed
