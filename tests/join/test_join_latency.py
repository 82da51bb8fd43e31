# SPDX-License-Identifier: BSD-3-Clause
"""The shipped topology `latency`, on the packets before and after a simulated router."""

import collections
import random
import signal
import statistics
import struct
import time

import pytest

from join_cases import START, bag, stamp
from support import frame, json_lines, pcap_header, wait_until, write_pcap

MS = 10**6


def routed(data):
    """The frame with other MAC addresses, a VLAN tag, and what a hop changes in its IP header."""
    ip = bytearray(data[14:])
    if data[12:14] == b"\x08\x00":
        ip[1], ip[8], ip[10:12] = 0xB8, ip[8] - 1, b"\x12\x34"
        checksum = 20 + (16 if ip[9] == 6 else 6)
        ip[checksum : checksum + 2] = b"\xab\xcd"  # as if the sender's NIC had filled it in
    else:
        ip[0], ip[7] = 0x6B, ip[7] - 1
    return bytes.fromhex("0200000000aa 0200000000bb 8100 0007") + data[12:14] + ip


@pytest.fixture
def latency(gale, root, tmp_path):
    """latency(sent, seen) takes (nanoseconds, frame) pairs or captures, and gives the result."""

    def capture(name, tap):
        if not isinstance(tap, list):
            return tap
        return write_pcap(tmp_path / name, sorted((START * MS + ns, data) for ns, data in tap))

    def run(sent, seen, *arguments):
        paths = capture("sent.pcap", sent), capture("seen.pcap", seen)
        topology = root / "apps" / "topologies" / "latency.yaml"
        return gale.rows("run", topology, f"--set=input={paths[0]}", f"--set=to_input={paths[1]}", *arguments)

    return run


def test_against_a_model(latency):
    pick = random.Random(1)
    flows = [("10.0.0.1", "10.0.1.1", 17), ("10.0.0.2", "10.0.1.1", 6), ("2001:db8::1", "2001:db8::2", 17)]
    sent, seen, last = [], [], {}
    windows = collections.defaultdict(lambda: {"packets": 0, "delays": [], "changes": []})
    for n in range(6000):
        src, dst, proto = pick.choice(flows)
        ns, delay = n * MS // 2, pick.randrange(100_000, 30 * MS)  # so packets overtake each other
        data = frame(src, dst, proto=proto, payload=bytes(100) + struct.pack("!I", n))
        sent.append((ns, data))
        window = windows[stamp(ns // 10**9 * 1000), src, dst]
        window["packets"] += 1
        if pick.random() > 0.05:
            seen.append((ns + delay, routed(data)))
            window["delays"].append(delay / 1000)
            window["changes"] += [abs(delay - last[src]) / 1000] if src in last else []
            last[src] = delay
    seen += [(5 * MS, routed(frame("10.9.9.9"))), (seen[0][0] + 1, seen[0][1])]  # a stranger and a copy

    results = [sorted(latency(sent, seen, f"--cores={cores}"), key=str) for cores in ("0", "0,0,0")]
    assert results[0] == results[1] and len(results[0]) == len(windows)
    for row in results[0]:
        window = windows[row.pop("window"), row.pop("src"), row.pop("dst")]
        packets, delays = window["packets"], sorted(window["delays"])
        assert row.pop("p99_us") == pytest.approx(delays[-(-99 * len(delays) // 100) - 1], rel=0.005)
        assert row == pytest.approx(
            {"packets": packets, "lost": packets - len(delays), "loss": 1 - len(delays) / packets}
            | {"min_us": delays[0], "mean_us": statistics.mean(delays), "max_us": delays[-1]}
            | {"jitter_us": statistics.mean(window["changes"])}
        )


def test_identical_packets_are_paired_in_order(latency):
    """Five are under way at once, and the last three are lost."""
    sent = [(n * MS, frame()) for n in range(100)]
    (row,) = latency(sent, [(ns + 5 * MS, routed(data)) for ns, data in sent[:97]])
    assert [row[name] for name in ("packets", "lost", "min_us", "max_us", "jitter_us")] == [100, 3, 5000, 5000, 0]


def test_a_window_in_which_all_is_lost_has_no_delay(latency):
    (row,) = latency([(0, frame())], [(20 * MS, routed(frame()))], "--set=max_delay=10ms", "--set=by=dport")
    nothing = dict.fromkeys(["min_us", "mean_us", "p99_us", "max_us", "jitter_us"])
    assert row == {"window": stamp(0), "dport": 80, "packets": 1, "lost": 1, "loss": 1} | nothing


def test_taps_that_cut_packets_differently(latency, tmp_path):
    data = frame(payload=bytes(range(200)))
    record = struct.pack("<IIII", START // 1000, 7000, 64, len(data) + 4) + routed(data)[:64]
    (tmp_path / "cut.pcap").write_bytes(pcap_header() + record)
    assert latency([(0, data)], tmp_path / "cut.pcap")[0]["lost"] == 1
    assert latency([(0, data)], tmp_path / "cut.pcap", "--set=bytes=20")[0]["max_us"] == 7


def test_kills_change_no_row(latency, gale, root, tmp_path):
    sent = [(n * 5 * MS, frame(payload=struct.pack("!I", n))) for n in range(4000)]
    expected = latency(sent, [(ns + ns % 7 * MS, routed(data)) for ns, data in sent if ns % 11])
    output = tmp_path / "out.jsonl"
    text = (root / "apps" / "topologies" / "latency.yaml").read_text()
    text = text.replace("type: print,", f"type: print, file: {output},")
    paced = text.replace("type: packets", "type: packets\n    rate: 10000")
    arguments = [f"--set=input={tmp_path}/sent.pcap", f"--set=to_input={tmp_path}/seen.pcap"]
    arguments += ["--state", tmp_path / "state", "--checkpoint=10ms"]
    for cores, rows in (("0", 3), ("0,0,0", 8)):
        process = gale.start("run", gale.topology(paced), *arguments, "--cores", cores)
        wait_until(lambda: output.read_text().count("\n") >= rows)
        process.stop(None, signal.SIGKILL)
    gale("run", gale.topology(text), *arguments, "--cores=0,0")
    assert len(expected) == 20 and bag(json_lines(output.read_text())) == bag(expected)


def with_checksum(data):
    """A bridge may drop an IPv4 packet without one."""
    return data[:24] + struct.pack("!H", -sum(struct.unpack("!10H", data[14:34])) % 0xFFFF) + data[26:]


def test_two_ports(gale, root, netns, tmp_path):
    """A bridge carries the packets from the first tap to the second, but drops the long ones."""
    net = netns()
    net.run(
        "sh",
        "-ec",
        "echo 1 > /proc/sys/net/ipv6/conf/default/disable_ipv6; ip link add name hop type bridge;"
        "ip link add name tx type veth peer name first;"
        "ip link add name out mtu 500 type veth peer name second mtu 500;"
        "for each in first out; do ip link set dev $each master hop; done;"
        "for each in hop tx first out second; do ip link set dev $each up; done",
    )
    payloads = [struct.pack("!I", n) + bytes(1000 * (n % 10 == 0)) for n in range(200)]
    packets = [(0, with_checksum(frame(payload=payload))) for payload in payloads]
    settings = ["ports=first", "to_ports=second", "filter=udp", "max_delay=200ms", "window=100ms"]
    topology = root / "apps" / "topologies" / "latency.yaml"
    process = gale.start("run", topology, *(f"--set={each}" for each in settings), inside=net)
    wait_until(lambda: process.errors.count("listening on") == 2)
    time.sleep(0.3)  # a packet is not known to be lost if its match could lie before the start
    net.run("tcpreplay", "-qt", "-i", "tx", write_pcap(tmp_path / "in.pcap", packets))
    wait_until(lambda: sum(row["packets"] for row in process.rows) == 200)
    rows = process.stop().rows
    assert sum(row["lost"] for row in rows) == 20
    assert all(0 <= row["min_us"] <= row["max_us"] <= 200_000 for row in rows if row["loss"] < 1)
