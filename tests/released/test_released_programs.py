# SPDX-License-Identifier: BSD-3-Clause
"""The release's examples, topologies and documents, taken from git, give the right values."""

import http.server
import json
import shutil
import socket
import struct
import subprocess
import textwrap
import threading

import pytest

from release import get, outside
from support import PATIENCE, blocks, frame, free_port, wait_for_port, wait_until, write_pcap

TEXT = "to be or\nnot  to be\n"
COUNTS = [("be", 2), ("not", 1), ("or", 1), ("to", 2)]
SCANNER, SENDER, RECEIVER = "8.8.8.8", "10.0.0.1", "198.51.100.7"
ACCESS_LOG = "".join(
    f'{client} - - [14/Nov/2023:22:13:20 +0000] "GET / HTTP/1.1" {answer} "-" "curl"\n'
    for client, answer in [(SENDER, "200 100"), (SENDER, "200 50"), (SCANNER, "404 -")]
)


@pytest.fixture(autouse=True)
def inputs(tmp_path):
    """In second 0, a scan of 101 hosts and an ARP frame. In each of seconds 0 to 3, one packet of
    1,500 bytes. In second 4, three RTP packets of 32 bytes, with two missing before the last."""
    timed = [(0, frame(src=SCANNER, dst=f"192.0.2.{host}", proto=6, flags=2)) for host in range(101)]
    timed += [(0, frame()[:12] + b"\x08\x06" + bytes(28))]
    timed += [(second, frame(src=SENDER, dst=RECEIVER, payload=bytes(1472))) for second in range(4)]
    timed += [(4, frame(src=SENDER, dst="239.1.1.1", payload=struct.pack("!HH", 0x8021, n))) for n in (1, 2, 5)]
    write_pcap(tmp_path / "in.pcap", [((1_700_000_000 + second) * 10**9, data) for second, data in timed])
    (tmp_path / "text").write_text(TEXT)
    (tmp_path / "access.log").write_text(ACCESS_LOG)
    (tmp_path / "customers.csv").write_text("prefix,customer name,asn\n198.51.100.0/24,Campus,64500\n")


def columns(rows, fields):
    return sorted(tuple(row[field] for field in fields.split()) for row in rows)


def sets(**parameters):
    return [f"--set={name}={value}" for name, value in parameters.items()]


@pytest.fixture
def example(released, compiled, headers, spawn):
    def start(name, *arguments):
        return spawn(compiled(released / f"apps/examples/{name}.c", headers=headers, program=True), *arguments)

    return start


def test_wordcount_c(example):
    assert columns(example("wordcount", "text").finish().rows, "word count") == COUNTS


def test_reliable_wordcount_c(example):
    lines = example("reliable-wordcount", "text").finish().output.splitlines()
    assert sorted((word, int(count)) for count, word in map(str.split, lines)) == COUNTS


def test_reliable_c(example):
    assert example("reliable", 9900, "100ns", 100, "second").finish().output == "9900 acked, 99 replayed\n"


def test_reach_c(example, gale, released):
    port, folder = free_port(), released / "apps/examples"
    process = example("reach", folder / "reach-posts.txt", folder / "reach-follows.txt", port)
    wait_for_port(port)
    assert gale("drpc", "reach", "example.org/gale", "--server", f"127.0.0.1:{port}").stdout == "6\n"
    process.stop()


def test_the_template(gale, released, headers):
    shutil.copytree(released / "apps/template", "hops")
    subprocess.run(["make", "-C", "hops", f"GALE_INCLUDE={headers}"], check=True)
    rows = gale.rows("run", "hops/topology.yaml", *sets(input="in.pcap"))
    assert rows == [{"hops": 0, "packets": 108, "sources": 2}]


def test_sequence_c(gale, released, compiled, headers):
    plugin = compiled(released / "apps/topologies/sequence.c", headers=headers)
    path = gale.topology((released / "apps/topologies/gaps.yaml").read_text() + f"plugins: [{plugin}]\n")
    assert columns(gale.rows("run", path, *sets(input="in.pcap")), "event expected got missing") == [("gap", 3, 5, 2)]


def test_the_program_in_api_md(released, compiled, headers, spawn, tmp_path):
    source = tmp_path / "lengths.c"
    source.write_text("#include <gale/gale.h>\n" + blocks(released / "docs/api.md", "c")[0])
    process = spawn(compiled(source, headers=headers, program=True), stdin=subprocess.PIPE)
    process.feed(TEXT)
    assert columns(process.finish().rows, "bytes") == [(8,), (10,)]


def test_the_spout_in_spouts_md(gale, released, compiled, headers, tmp_path):
    source = tmp_path / "sensors.c"
    source.write_text(blocks(released / "docs/spouts.md", "c")[0])
    spout = {"type": "sensors", "sources": ["north", "south"], "parallelism": 2}
    process = outside.start(gale, spout, settings={"plugins": [compiled(source, headers=headers)]})
    wait_until(lambda: len(set(outside.column(process, "origin"))) == 2, "both sensors")
    assert set(columns(process.stop().rows, "record origin")) == {("reading", "north"), ("reading", "south")}


# A file under apps/, its parameters beside input=in.pcap, some fields and their values.
FILES = [
    ("topologies/wordcount", {"input": "text"}, "word count", COUNTS),
    ("examples/python-wordcount", {"input": "text"}, "word count", COUNTS),
    ("topologies/talkers", {"top": 1}, "src bytes", [(SENDER, 96), *[(SENDER, 1500)] * 3, (SCANNER, 4040)]),
    ("topologies/scans", {}, "src attempts hosts services", [(SCANNER, 101, 101, 1)]),
    ("topologies/gaps", {}, "event expected got missing", [("gap", 3, 5, 2)]),
    # With Ethernet's framing, the scan's packets take 84 bytes each and the large one 1,538.
    ("topologies/microbursts", {"above": "500M"}, "peak_packets peak_bps", [(102, (101 * 84 + 1538) * 8 * 10**4)]),
    (
        "topologies/customers",
        {"customers": "{released}/apps/topologies/customers.csv"},
        "customer direction packets bits",
        [*[("Example Campus", "in", 1, 12000)] * 4, ("Example Hosting", "in", 101, 32320)],
    ),
]


@pytest.mark.parametrize("name, parameters, fields, expected", FILES, ids=[case[0] for case in FILES])
def test_a_topology_file(gale, released, name, parameters, fields, expected):
    given = [each.format(released=released) for each in sets(**{"input": "in.pcap"} | parameters)]
    assert columns(gale.rows("run", released / f"apps/{name}.yaml", *given), fields) == expected


def test_ddos_yaml(gale, released, tmp_path):
    class Hook(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            posted.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    posted = []
    with http.server.HTTPServer(("127.0.0.1", 0), Hook) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        given = sets(input="in.pcap", webhook=f"http://127.0.0.1:{server.server_port}/", samples="out.pcap", bps="12k")
        rows = gale.rows("run", released / "apps/topologies/ddos.yaml", *given)
    assert columns(rows, "dst state raised at") == [(RECEIVER, "raised", True, "2023-11-14T22:13:23.000000000Z")]
    assert posted == rows
    assert columns(gale.rows("flows", "out.pcap", "--by=dst", "--format=json"), "dst") == [(RECEIVER,)]


def test_export_yaml(gale, released):
    with socket.socket(type=socket.SOCK_DGRAM) as collector:
        collector.bind(("127.0.0.1", 0))
        collector.settimeout(PATIENCE)
        given = sets(input="in.pcap", filter=f"host {RECEIVER}", collector=f"127.0.0.1:{collector.getsockname()[1]}")
        gale("run", released / "apps/topologies/export.yaml", *given)
        while socket.inet_aton(RECEIVER) not in (message := collector.recv(65535)):
            pass
    assert message[:2] == b"\0\x0a" and struct.pack("!Q", 6000) in message


def test_drpc_exclaim_yaml(gale, released):
    port = free_port()
    gale.start("run", released / "apps/topologies/drpc-exclaim.yaml", *sets(listen=f"127.0.0.1:{port}"))
    wait_for_port(port)
    assert get(port, "/drpc/exclaim/hello") == "hello!"


def test_redis_echo_yaml(gale, released, redis):
    redis("RPUSH", "jobs", "one", "two")
    process = gale.start("run", released / "apps/topologies/redis-echo.yaml", *sets(redis=redis.address, list="jobs"))
    redis.await_keys()
    assert process.stop().rows == [{"message": "one"}, {"message": "two"}]


def test_nginx_status_yaml(gale, released):
    process = gale.start("run", released / "apps/examples/nginx-status.yaml", *sets(log="access.log"))
    outside.await_statistic(gale, "executed", 3, "requests", "nginx-status")
    assert columns(process.stop().rows, "status requests") == [(200, 2), (404, 1)]


@pytest.fixture
def page(released):
    return lambda name, index: blocks(released / ("" if name == "README" else "docs") / f"{name}.md", "yaml")[index]


def around(bolts, *more, spouts="wire: {type: packets, input: in.pcap}", top=""):
    """A topology with a block's bolts and some more."""
    spouts, bolts = (textwrap.indent(text, "  ") for text in (spouts, "\n".join([bolts, *more])))
    return f"name: test\n{top}\nspouts:\n{spouts}\nbolts:\n{bolts}\n"


def printed(source):
    return f"out: {{type: print, from: {source}, format: json}}"


@pytest.mark.parametrize("name", ["README", "topologies"])
def test_the_first_topology_of_a_page(gale, page, name):
    rows = gale.rows("run", gale.topology(page(name, 0)), *sets(input="in.pcap"))
    assert columns(rows, "src packets bytes peers") == [(SCANNER, 101, 4040, 101)]


def test_the_topology_in_text_md(gale, page):
    rows = gale.rows("run", gale.topology(page("text", 0)), *sets(input="access.log"))
    assert columns(rows, "client bytes") == [(SENDER, 150), (SCANNER, 0)]


def test_the_topology_in_the_tutorial(gale, released):
    script = blocks(released / "docs/tutorial.md", "sh")[3]
    path = gale.topology(script.split("<<'END'\n")[1].split("END\n")[0])
    assert columns(gale.rows("run", path, *sets(input="in.pcap")), "net bytes peers") == [("8.0.0.0", 4040, 101)]


# A page, the number of a block of bolts, the bolt to print, some fields and their values.
BOLTS = [
    ("aggregate", 0, "talkers", "packets bytes peers", [*[(1, 1500, 1)] * 4, (3, 96, 1), (101, 4040, 101)]),
    ("aggregate", 1, "peaks", "peak", [(size * 10**4,) for size in (3 * 84, 1538, 1538, 1538, 101 * 84 + 1538)]),
    ("flows", 0, "others", "ethertype", [(0x0806,)]),
    ("topologies", 2, "nets", "net bits", [("10.0.0.0", 12000)] * 4),
    ("topologies", 3, "owner", "customer asn known", [*[("Campus", 64500, True)] * 4, *[("unknown", 0, False)] * 104]),
]


@pytest.mark.parametrize("name, index, last, fields, expected", BOLTS, ids=[case[2] for case in BOLTS])
def test_a_block_of_bolts(gale, page, name, index, last, fields, expected):
    assert columns(gale.rows("run", gale.topology(around(page(name, index), printed(last)))), fields) == expected


def test_the_edge_in_topologies_md(gale, page):
    bolt = "totals:\n  type: aggregate\n  by: [src]\n  compute: {n: count}\n" + textwrap.indent(page("topologies", 1), "  ")
    rows = gale.rows("run", gale.topology(around(bolt, printed("totals"))))
    assert columns(rows, "src n") == [(SENDER, 7), (SCANNER, 101)]


def test_the_alert_and_the_pcap_sinks(gale, page):
    counts = "counts: {type: aggregate, from: wire, by: [dst], window: 1s, compute: {n: count}}"
    rates = "per_target: {type: project, from: counts, compute: {pps: n * 200k}}"
    path = gale.topology(around(page("topologies", 4), page("flows", 1), counts, rates, printed("flood")))
    assert columns(gale.rows("run", path), "alert dst state") == [("flood", RECEIVER, "raised")]
    assert columns(gale.rows("flows", "flood.pcap", "--by=dst", "--format=json"), "dst") == [(RECEIVER,)]
    assert columns(gale.rows("flows", "dns.pcap", "--by=src", "--format=json"), "packets") == [(7,), (101,)]


def test_the_csv_sink_in_outputs_md(gale, page, tmp_path):
    totals = "totals: {type: aggregate, from: wire, by: [src], compute: {packets: count}}"
    gale("run", gale.topology(around(page("outputs", 0), totals)))
    header, *lines = (tmp_path / "totals.csv").read_text().splitlines()
    assert header.startswith("src,packets")
    assert sorted(line.split(",")[:2] for line in lines) == [[SENDER, "7"], [SCANNER, "101"]]


def test_the_prometheus_sink_in_outputs_md(gale, page):
    port, compute = free_port(), "{packets: count, bytes: sum(bytes), peers: distinct(src)}"
    totals = f"per_customer: {{type: aggregate, from: owner, by: [customer], compute: {compute}}}"
    sink = page("outputs", 1).replace("9100", str(port))
    process = gale.start("run", gale.topology(around(sink, page("topologies", 3), totals)))
    wait_until(lambda: "waiting for a scrape" in process.errors, "the end of the input")
    lines = get(port, "/metrics").splitlines()
    for name, value in ("bytes_total", 6000), ("packets_total", 4), ("peers", 1):
        assert f'customer_{name}{{customer="Campus"}} {value}' in lines


def test_the_redis_topology_in_spouts_md(gale, page, redis):
    redis("RPUSH", "jobs", "one", "two")
    redis("RPUSH", "urgent", "three")
    # The bolts name no server, and the default one is not the test's own.
    text = page("spouts", 0).replace("127.0.0.1:6379", redis.address)
    process = gale.start("run", gale.topology("name: test\n" + text.replace("from:", f'redis: "{redis.address}", from:')))
    wait_until(lambda: not redis("KEYS", "jobs*") + redis("KEYS", "urgent*"), "all to be acked")
    process.stop()
    assert sorted(redis.items("a") + redis.items("b")) == ["one", "three", "two"]
    assert redis("HMGET", "seen", "jobs", "urgent") == ["2", "1"]


def test_the_tail_spout_in_spouts_md(gale, page, tmp_path):
    spout = page("spouts", 1).replace("/var/log/nginx", str(tmp_path))
    process = gale.start("run", gale.topology(around(printed("log"), spouts=spout)))
    outside.await_rows(process, 3)
    assert process.stop().rows == [{"text": line, "file": f"{tmp_path}/access.log"} for line in ACCESS_LOG.splitlines()]


def test_the_drpc_bolt_in_spouts_md(gale, page):
    port = free_port()
    spout = f"calls: {{type: drpc, listen: {port}, functions: [reach]}}"
    bolts = ["followers: {type: project, from: calls, compute: {follower: args}}", "reply: {type: drpc_return, from: total}"]
    gale.start("run", gale.topology(around(page("spouts", 3), *bolts, spouts=spout)))
    wait_for_port(port)
    assert get(port, "/drpc/reach/ada") == "1"


def test_the_blocks_that_need_other_machines_pass_check(gale, page, netns, released):
    """Also the shell bolt, whose two fields the released script does not emit. The namespace has
    the interface that one block names, and no way to the hosts that the others name."""
    shutil.copy(released / "apps/examples/split_words.py", ".")
    inside = netns()
    inside.run("ip", "link", "add", "eth1", "type", "veth", "peer", "eth2")
    top = "parameters: {url: 'http://127.0.0.1/', token: secret}"
    compute = "{packets: count, bytes: sum(bytes), first: min(time), last: max(time)}"
    records = f"records: {{type: aggregate, from: wire, by: [src, dst], compute: {compute}}}"
    topologies = {
        "oslo": page("cluster", 0),
        "export": around(page("outputs", 2), records),
        "notify": around(page("outputs", 3), "alarm: {type: filter, from: wire, where: bytes > 0}", top=top),
        "posts": around(printed("[meters, posts]"), spouts=page("spouts", 2), top=top),
        "words": around(page("spouts", 4), printed("words"), spouts="text: {type: lines, input: text}"),
    }
    for component, text in topologies.items():
        assert f"{component}:0" in gale("check", gale.topology(text), inside=inside).stdout
