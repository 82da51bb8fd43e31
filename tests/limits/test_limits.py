# SPDX-License-Identifier: BSD-3-Clause
"""Each limit that the docs state holds at its edge, and one step beyond is refused with place and
cause, under a cap on memory and CPU time."""

import json
import os
import re
import resource
import struct
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest
from support import Gale, frame, pcap_header, pcap_record, wait_until

KIB, MIB, GIB = 2**10, 2**20, 2**30
CPU = min(os.sched_getaffinity(0))
LINES = {"type": "lines", "input": "in"}
YAML = "spouts: {s: {type: lines, input: in}}\nbolts: {b: {type: print, from: s}}\n"


def file(name, *parts):
    with open(name, "wb") as out:
        out.writelines(part.encode() if isinstance(part, str) else part for part in parts)
    return name


def text(yaml, verb="check"):
    return [verb, file("t.yaml", yaml)]


def graph(spout, *bolts, verb="check", **settings):
    """A chain of s, b0, b1 and so on."""
    named = {f"b{i}": {"from": f"b{i - 1}" if i else "s"} | bolt for i, bolt in enumerate(bolts)}
    return text(json.dumps({"spouts": {"s": spout}, "bolts": named} | settings), verb)


def run(content, *bolts, **spout):
    file("in", content)
    return graph(LINES | spout, *bolts, {"type": "print"}, verb="run")


def names(count, value):
    return {f"f{i}": value for i in range(count)}


def parse(fields, **options):
    return {"type": "parse", "fields": fields, **options}


def aggregate(keys=1, **options):
    return run(json.dumps(names(keys, 1)), parse(names(keys, "u8")), {"type": "aggregate", **options})


def where(expression):
    return run("a", {"type": "filter", "where": expression})


def terms(count):
    """The field, its length, >, 0, and a + with a number each, after a minus if the count is odd."""
    return where("-" * (count % 2) + "length(text)" + "+1" * ((count - 4) // 2) + ">0")


def lookup(*table):
    return run("a", {"type": "lookup", "key": "text", "file": file("t.csv", *table), "add": {"v": "f1"}})


def padded_table(size):
    comments = [b"#" * (MIB - 1) + b"\n"] * 511
    return lookup("f0,f1\na,1\n", *comments, b"#" * (size - 511 * MIB - 10))


def components(count):
    bolts = {f"b{i}": {"type": "split", "from": "s"} for i in range(count - 1)}
    return text(json.dumps({"spouts": {"s": LINES}, "bolts": bolts}))


def tasks(count):
    shares = [4096] * (count // 4096) + [count % 4096] * (count % 4096 > 0)
    spouts = {f"s{i}": LINES | {"parallelism": share} for i, share in enumerate(shares)}
    return text(json.dumps({"spouts": spouts, "memory": "32G"}))


def parameters(entries):
    return text(YAML + "parameters:\n" + "".join(f"  {entry}\n" for entry in entries))


def pcap(size, snap_length):
    header = pcap_header()[:16] + struct.pack("<II", snap_length, 1)
    return ["flows", file("in", header, pcap_record(0, frame().ljust(size, b"\0")))]


def block(kind, body):
    return struct.pack("<II", kind, len(body) + 12) + body + struct.pack("<I", len(body) + 12)


def pcapng(interfaces=1, size=KIB, microseconds=0):
    packet = struct.pack("<5I", interfaces - 1, *divmod(microseconds, 2**32), 42, 42) + frame()
    return ["flows", file("in", block(0x0A0D0D0A, struct.pack("<IHHq", 0x1A2B3C4D, 1, 0, -1)),
                          block(1, struct.pack("<HHI", 1, 0, 0)) * interfaces,
                          block(6, packet.ljust(size - 12, b"\0")))]


def tail(content, **options):
    spout = {"type": "tail", "files": [file("in", content)], "follow": False,
            "positions": f"positions-{len(content)}"}
    return graph(spout | options, {"type": "aggregate"}, {"type": "print"}, verb="run")


def coordinator(size):
    spout = {"type": "tail", "coordinator_file": file("list", "#" * size), "positions": "p"}
    return graph(spout, {"type": "print"}, verb="run", duration="1ms")


CHILD = """
import json, os, sys
def skip():
    return "end\\n" in iter(sys.stdin.readline, "")
def say(message):
    print(message, "end", sep="\\n", flush=True)
skip()
say('{"pid": %d}' % os.getpid())
for line in sys.stdin:
    if "__heartbeat" in line:
        say('{"command": "sync"}')
    elif line != "end\\n":
        say(json.dumps({"command": "ack", "id": json.loads(line)["id"]}).ljust(int(sys.argv[1]) - 1))
"""


def multilang(size):
    child = {"type": "shell_bolt", "command": sys.executable, "script": file("child.py", CHILD)}
    return run("a", child | {"args": [size], "output": ["word"]})


def limit(name, edge, arguments, refusal, status=2, step=1, slow=False):
    return pytest.param(edge, step, arguments, refusal, status, id=name, marks=[pytest.mark.slow] * slow)


LIMITS = [
    limit("file size", 4 * MIB, lambda n: text(YAML.ljust(n, "#")), r"t.yaml.*4 MiB"),
    limit("keys of a map", 4096, lambda n: parameters(f"p{i}: 1" for i in range(n)), r"t.yaml:\d+.*4,?096"),
    limit("anchors", 1024, lambda n: parameters(f"p{i}: &a{i} 1" for i in range(n)), r"t.yaml:\d+.*1,?024"),
    limit("name", 64, lambda n: text(YAML.replace("b:", "b" * n + ":")), r"t.yaml:2.*64"),
    limit("components", 4096, components, r"t.yaml:1.*4096"),
    limit("tasks", 131_071, tasks, r"t.yaml:1: s31: .*131071"),
    limit("lcores", 1024, lambda n: graph(LINES, cores=",".join([str(CPU)] * n)), r"t.yaml:1: cores.*1024"),
    limit("fields", 256, lambda n: run(json.dumps(names(n, 1)), parse(names(n, "u8"))), r"t.yaml:1: b0.*256"),
    limit("expression size", MIB, lambda n: where("true".ljust(n)), r"t.yaml:1: b0.*1048576 bytes"),
    limit("expression depth", 64, lambda n: where("(" * (n - 1) + "true" + ")" * (n - 1)), r"t.yaml:1: b0.*64"),
    limit("expression terms", 1024, terms, r"t.yaml:1: b0.*1024"),
    limit("key fields", 64, lambda n: aggregate(n, by=list(names(n, 0))), r"t.yaml:1: b1.*64"),
    limit("results", 64, lambda n: aggregate(compute=names(n, "count")), r"t.yaml:1: b1.*64"),
    limit("distinct fields", 8, lambda n: aggregate(n, compute={"d": f"distinct({','.join(names(n, 0))})"}),
          r"t.yaml:1: b1.*8"),
    limit("shortest window", 10_000, lambda n: aggregate(window=f"{n}ns", clock=True), r"t.yaml:1: b1.*10 ?[uµ]s", step=-1),
    limit("slides", 4096, lambda n: aggregate(window=f"{n}s", slide="1s", clock=True), r"t.yaml:1: b1.*4096"),
    limit("table columns", 1024, lambda n: lookup(",".join(names(n, 0)), "\na", ",1" * (n - 1)),
          r"t.csv:1.*1,?024"),
    limit("table size", 512 * MIB, padded_table, r"t.csv.*512", slow=True),
    limit("table rows", 2**24, lambda n: lookup("f0,f1\n", *(b"%x,1\n" % i for i in range(n))),
          r"t.csv.*16,?777,?216", slow=True),
    limit("line", 16 * MIB, lambda n: run(b"a\n" + b"x" * n + b"\r\n", {"type": "aggregate"}),
          r"in.*byte 2\b", status=1),
    limit("longest line", GIB, lambda n: run("a", max_line=n), r"t.yaml:1: s: max_line.*1G"),
    limit("log line", 16 * MIB, lambda n: tail(b"a\n" + b"x" * n + b"\r\n"), r"in .*max_line.*byte 2\b", status=1),
    limit("longest log line", 64 * MIB, lambda n: tail("a", max_line=n), r"t.yaml:1: s: max_line.*64M"),
    limit("coordinator", 16 * MIB, coordinator, r"list.*16", status=1),
    limit("redis message", 64 * MIB, lambda n: graph({"type": "redis", "lists": "a", "max_message": n}),
          r"t.yaml:1: s: max_message.*64M"),
    limit("multilang message", 64 * MIB - 16, multilang, r"b0: .*64", status=1, step=32, slow=True),
    limit("JSON depth", 128, lambda n: run('{"f0":1,"x":' + "[" * (n - 1) + "]" * (n - 1) + "}",
                                           parse({"f0": "u8"})), r"b0.*128 deep", status=1),
    limit("last year", 2261, lambda n: run(f'{{"t":"{n}-12-31"}}', parse({"t": "time"})), r"b0: t .*2262", status=1),
    limit("first year", 1678, lambda n: run(f'{{"t":"{n}-01-01"}}', parse({"t": "time"})), r"b0: t .*1677",
          status=1, step=-1),
    limit("pcap record", 256 * KIB, lambda n: pcap(n, 96), r"in: .*byte 24\b", status=1),
    limit("pcap snap length", 16 * MIB, lambda n: pcap(n, n), r"in: .*byte 24\b", status=1),
    limit("pcapng block", 16 * MIB, lambda n: pcapng(size=n), r"in: .*byte 48\b", status=1, step=4),
    limit("pcapng interfaces", 65_536, pcapng, r"in: .*byte \d+", status=1),
    limit("ipfix mtu", 9000, lambda n: graph(
        {"type": "packets", "input": "in"},
        {"type": "aggregate", "by": ["src", "dst"],
         "compute": {"packets": "count", "bytes": "sum(bytes)", "first": "min(time)", "last": "max(time)"}},
        {"type": "ipfix", "collector": "127.0.0.1:4739", "mtu": n}), r"t.yaml:1: b1: mtu.*9000"),
]


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def sanitized():
    return b"__asan_init" in Path(Gale.path).read_bytes()


@pytest.mark.parametrize("edge, step, arguments, refusal, status", LIMITS)
def test_limit(gale, request, sanitized, edge, step, arguments, refusal, status):
    memory, seconds = (4 * GIB, 50) if request.node.get_closest_marker("slow") else (GIB, 5)

    def cap():
        if not sanitized:  # its shadow memory is terabytes
            resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))
            resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
        os.sched_setaffinity(0, [CPU])

    gale(*arguments(edge), preexec_fn=cap)
    refused = gale(*arguments(edge + step), preexec_fn=cap, status=status)
    assert re.search(refusal, refused.stderr), refused.stderr


def test_more_edges_than_fit_in_memory_are_refused(gale):
    wide = {"type": "filter", "where": "true", "parallelism": 4096}
    bolts = [wide | {"from": [{"component": f"b{i}", "grouping": "shuffle"}]} for i in range(20)]
    refused = gale(*graph(LINES, wide, *bolts, verb="run"), status=2)
    assert re.search(r"t.yaml:1: b\d+: \d+ edges between tasks do not fit", refused.stderr)


def test_the_latest_first_fragments_are_remembered(gale):
    frames = [frame(src=f"10.0.0.{host}", sport=7) for host in range(5)]

    def fragment(number, offset):
        whole = frames[number >> 16]
        return pcap_record(0, whole[:18] + struct.pack("!HH", number & 0xFFFF, offset) + whole[22:])

    count, remembered = 300_000, 262_144
    file("in", pcap_header(), *(fragment(number, 0x2000) for number in range(count)),
         fragment(count - remembered, 1))
    assert [(row["sport"], row["packets"]) for row in gale.rows("flows", "in", "--by", "sport")] == [(7, count + 1)]


def test_a_time_past_the_last_year_is_moved_there(gale):
    arguments = pcapng(microseconds=2**64 - 1)
    [row] = gale.rows(*arguments, "--every", "1s")
    assert row["packets"] == 1 and row["first"].startswith("2116-")


def test_long_labels_add_up_in_the_overflow_series(gale, free_port):
    port = free_port()
    metrics = {"type": "prometheus", "listen": port, "labels": ["text"], "counters": {"rows": "count"}}
    process = gale.start(*graph(LINES | {"input": "-"}, metrics, verb="run"), stdin=subprocess.PIPE)
    longest = "x" * (4 * KIB - len('{text=""}'))
    process.feed(f"{longest}\n{longest}x\n")
    wanted = {f'rows_total{{text="{longest}"}} 1', 'rows_total{overflow="true"} 1'}
    url = f"http://127.0.0.1:{port}/metrics"
    wait_until(lambda: wanted <= set(urllib.request.urlopen(url).read().decode().splitlines()), "both series")
