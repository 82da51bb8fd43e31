# SPDX-License-Identifier: BSD-3-Clause
"""The shipped topologies on small captures with known answers, and the documents' own examples."""

import random
import socket
import struct

import pytest

from support import PATIENCE, blocks, frame, write_pcap

START = 1_700_000_000 * 10**9
SECOND = 10**9


def stamp(seconds):
    return f"2023-11-14T22:13:{20 + seconds}.000000000Z"


@pytest.fixture(params=[1, 2], ids=["one-task", "two-tasks"])
def run(gale, root, tmp_path, request):
    """run(topology, [(nanoseconds from START, frame)], parameters) gives the rows."""

    def run_shipped(name, packets, **parameters):
        timed = sorted(((START + ns, data) for ns, data in packets), key=lambda packet: packet[0])
        parameters["input"] = write_pcap(tmp_path / "in.pcap", timed)
        text = (root / "apps" / "topologies" / f"{name}.yaml").read_text()
        path = gale.topology(f"{text}width: {request.param}\n")
        return gale.rows("run", path, *(f"--set={key}={value}" for key, value in parameters.items()))

    return run_shipped


def sized(size, **fields):
    """A UDP packet with this IP length."""
    return frame(payload=bytes(size - (48 if ":" in fields.get("src", "") else 28)), **fields)


def test_wordcount(gale, root, tmp_path):
    (tmp_path / "text").write_text("to be or\nnot  to be\n")
    path = root / "apps" / "topologies" / "wordcount.yaml"
    rows = gale.rows("run", path, "--set", f"input={tmp_path}/text", "--set", "loop=3")
    assert sorted(rows, key=str) == [{"word": w, "count": n} for w, n in (("be", 6), ("not", 3), ("or", 3), ("to", 6))]


def test_talkers(run):
    packets = [(n, sized(100 * n, src=f"10.0.0.{n}")) for n in (1, 2, 3)]
    packets += [(5, sized(500, src="10.0.0.1")), (SECOND, sized(50, src="10.0.0.2"))]
    assert run("talkers", packets, top=2) == [
        {"window": stamp(0), "src": "10.0.0.1", "packets": 2, "bytes": 600},
        {"window": stamp(0), "src": "10.0.0.3", "packets": 1, "bytes": 300},
        {"window": stamp(1), "src": "10.0.0.2", "packets": 1, "bytes": 50},
    ]


def test_customers(run, root):
    packets = [
        (0, sized(100, src="8.8.8.8", dst="192.0.2.1")),
        (1, sized(200, src="192.0.2.200", dst="192.0.2.2")),
        (2, sized(400, src="8.8.8.8", dst="9.9.9.9")),
        (SECOND, sized(800, src="2001:db8:1ff::1", dst="2001:db8:200::1")),
    ]
    rows = run("customers", packets, customers=root / "apps" / "topologies" / "customers.csv")
    assert list(rows[0]) == ["window", "customer", "prefix", "direction", "packets", "bits"]
    assert sorted(tuple(row.values()) for row in rows) == [
        (stamp(0), "Example Hosting", "192.0.2.0/24", "in", 2, 2400),
        (stamp(0), "Example Reseller", "192.0.2.128/25", "out", 1, 1600),
        (stamp(1), "Example Campus", "2001:db8:100::/40", "out", 1, 6400),
    ]


def test_scans(run):
    def tcp(src, dst, dport, flags):
        return (0, frame(src=src, dst=dst, dport=dport, proto=6, flags=flags))

    packets = [tcp("10.0.0.1", f"10.9.0.{n}", 22, 0x02) for n in range(100)]
    packets += [tcp("10.0.0.2", "10.9.0.1", n, 0xC2) for n in range(120)]
    packets += [tcp("10.0.0.3", f"10.9.0.{n % 99}", 22, 0x02) for n in range(200)]
    packets += [tcp("10.0.0.4", f"10.9.0.{n}", n, 0x12) for n in range(200)]  # a busy server
    assert sorted((row["src"], row["hosts"], row["services"]) for row in run("scans", packets)) == [
        ("10.0.0.1", 100, 1),
        ("10.0.0.2", 1, 120),
    ]


def test_microbursts(run):
    packet, line_bits = sized(962), 8000  # with Ethernet's 38 bytes
    steady = [(n * SECOND // 100, packet) for n in range(200)]
    burst = [(SECOND + 5_000_000 + n * 1000, packet) for n in range(50)]
    assert run("microbursts", steady + burst, above="1G") == [
        {"window": stamp(1), "port": 0, "peak_packets": 50, "peak_bps": 50 * line_bits * 10_000, "mean_bps": 150 * line_bits}
    ]


@pytest.mark.parametrize("start", [0, 50_000, 73_001, SECOND - 30_000])
def test_a_burst_has_its_peak_wherever_it_starts(run, start):
    rows = run("microbursts", [(start + n * 1250, sized(1500)) for n in range(80)])
    assert (rows[-1]["peak_packets"], rows[-1]["peak_bps"]) == (80, 9_843_200_000)


def test_microbursts_of_packets_out_of_order_against_a_model(gale, tmp_path):
    chance = random.Random(1)
    packets = [(chance.randrange(3 * SECOND // 100), chance.randrange(100, 1500)) for _ in range(3000)]
    arrivals = sorted(packets, key=lambda packet: packet[0] + chance.choice([0, 40_000, 900_000]))
    capture = write_pcap(tmp_path / "in.pcap", [(START + ns, sized(size)) for ns, size in arrivals])
    expected = []
    for window in range(3):
        own = [(ns, size) for ns, size in packets if ns // 10**7 == window]
        slots = [[size + 38 for ns, size in packets if 0 <= end - ns < 100_000] for end, _ in own]
        expected += [(max(map(len, slots)), max(map(sum, slots)) * 80_000, sum(size + 38 for _, size in own) * 800)]
    rows = gale.rows("run", "microbursts", f"--set=input={capture}", "--set=window=10ms")
    assert [(row["peak_packets"], row["peak_bps"], row["mean_bps"]) for row in rows] == expected


def test_gaps(run):
    def rtp(numbers, dst):
        return [(n, frame(dst=dst, payload=struct.pack("!HH", 0x8021, s))) for n, s in enumerate(numbers)]

    packets = rtp([65534, 65535, 0, 3, 2, 4, 40000, 40001], "239.1.1.1")
    packets += rtp([7, 8, 9], "239.1.1.2") + rtp([1, 9], "10.0.0.2") + [(3, frame(dst="239.1.1.1"))]
    assert [(row["event"], row["expected"], row["got"], row["missing"]) for row in run("gaps", packets)] == [
        ("gap", 1, 3, 2),
        ("old", 4, 2, 0),
        ("restart", 5, 40000, 0),
    ]


def test_gaps_in_numbered_messages(run):
    blocks = [(1, 3), (4, 0), (4, 2), (10, 1)]
    packets = [(n, frame(dst="233.0.0.1", payload=bytes(10) + struct.pack("!QH", *b))) for n, b in enumerate(blocks)]
    rows = run("gaps", packets, offset=10, width=8, count_offset=18, count_width=2)
    assert [(row["expected"], row["missing"]) for row in rows] == [(6, 4)]


def test_gaps_tells_repeated_packets_from_a_restart(run):
    def mold(number, count, session=b"SESSION001"):
        return frame(dst="233.0.0.1", payload=session + struct.pack("!QH", number, count))

    sent = [mold(1, 200), mold(201, 200), mold(201, 200), mold(1, 200), mold(601, 200), mold(401, 200)]
    sent += [mold(801, 0xFFFF), mold(801, 0xFFFF), mold(1, 200, b"SESSION002"), mold(201, 1, b"SESSION002")]
    rows = run("gaps", list(enumerate(sent)), offset=10, width=8, count_offset=18, count_width=2)
    assert [(row["event"], row["got"], row["missing"]) for row in rows] == [
        ("old", 201, 0), ("old", 1, 0), ("gap", 601, 200), ("old", 401, 0), ("restart", 1, 0)]


@pytest.mark.parametrize("packet, message", [
    (frame(payload=bytes(12)), "no packet matched"),
    (frame(dst="239.1.1.1", payload=bytes(3)), "too short"),
    (frame(dst="239.1.1.1", payload=bytes(12)), ""),
], ids=["unicast", "short", "good"])
def test_gaps_says_when_it_checked_nothing(gale, tmp_path, packet, message):
    errors = gale("run", "gaps", "--set", f"input={write_pcap(tmp_path / 'in.pcap', [(START, packet)])}").stderr
    assert message in errors and errors.count("no sequence number") == bool(message)


def test_ddos(run, webhook, tmp_path):
    victim, bystander = frame(dst="192.0.2.1"), frame(dst="192.0.2.2")
    packets = [(n * SECOND // 10, bystander) for n in range(120)]
    packets += [(SECOND + n * SECOND // 200, victim) for n in range(1000)]
    samples = tmp_path / "samples.pcap"
    rows = run("ddos", packets, webhook=webhook.url, samples=samples, pps=200, clear_after="2s")
    assert [(row["dst"], row["state"], row["since"], row["at"], row["pps"]) for row in rows] == [
        ("192.0.2.1", "raised", stamp(1), stamp(4), 200),
        ("192.0.2.1", "cleared", stamp(6), stamp(8), 200),
    ]
    assert webhook.posted == rows
    written = samples.read_bytes()
    assert victim in written and bystander not in written


def test_export(run):
    with socket.socket(type=socket.SOCK_DGRAM) as collector:
        collector.bind(("127.0.0.1", 0))
        collector.settimeout(PATIENCE)
        packets = [(n, sized(1234, src="192.0.2.7", dst="192.0.2.8")) for n in range(3)]
        assert run("export", packets, collector=f"127.0.0.1:{collector.getsockname()[1]}") == []
        while bytes([192, 0, 2, 7]) not in (message := collector.recv(65535)):
            pass
    assert message[:2] == b"\0\x0a" and struct.pack("!Q", 3 * 1234) in message


def test_the_manuals_first_example(gale, root, tmp_path):
    def fan(src, hosts, dport=80):
        return [(START, frame(src=src, dst=f"192.0.2.{n}", dport=dport)) for n in range(hosts)]

    packets = fan("8.8.8.8", 101) + fan("9.9.9.9", 100) + fan("10.0.0.1", 200) + fan("7.7.7.7", 200, 22)
    path = gale.topology(blocks(root / "docs/reference/topologies.md", "yaml")[0])
    assert gale.rows("run", path, "--set", f"input={write_pcap(tmp_path / 'in.pcap', packets)}") == [
        {"window": stamp(0), "src": "8.8.8.8", "packets": 101, "bytes": 2828, "peers": 101}
    ]


@pytest.mark.parametrize("options", [[], ["--by=src,dport", "--every=1s", "--top=3", "--filter=udp and not port 7"]])
def test_the_printed_topology_of_flows_gives_the_same_rows(gale, tmp_path, options):
    packets = [(START + n * SECOND // 50, sized(40 + n, src=f"10.0.0.{n % 7}", dport=n % 9)) for n in range(200)]
    command = ["flows", write_pcap(tmp_path / "a: ${b}, c.pcap", packets), "--format=json", *options]
    printed = gale.topology(gale(*command, "--print-topology").stdout)
    rows = sorted(gale.rows(*command), key=str)
    assert rows and sorted(gale.rows("run", printed), key=str) == rows
