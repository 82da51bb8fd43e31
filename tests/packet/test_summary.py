# SPDX-License-Identifier: BSD-3-Clause
"""gale summary: its figures on captures with known answers and beside other tools, and its page."""

import collections
import contextlib
import json
import os
import pty
import random
import shutil
import struct
import subprocess
import termios

import pytest

from crafted import on_lcores
from support import frame, pcap_header, pcap_record, write_pcap

START, SECOND, MS = 1_700_000_000 * 10**9, 10**9, 10**6
ARP = bytes(12) + b"\x08\x06" + bytes(46)
FIN, SYN, RST, ACK = 1, 2, 4, 16


def timed(path, packets):
    return write_pcap(path, [(START + ns, data) for ns, data in packets])


def numbered(number, **fields):
    return frame(payload=number.to_bytes(4, "big"), **fields)


def summary(gale, *arguments, **options):
    (result,) = gale.rows("summary", *arguments, **options)
    return result


def segment(port, flags, seq, ack=0, reply=False):
    ends = ("10.0.0.2", "10.0.0.1", 80, port) if reply else ("10.0.0.1", "10.0.0.2", port, 80)
    data = frame(*ends, proto=6, flags=flags)
    return data[:38] + struct.pack("!II", seq, ack) + data[46:]


@pytest.fixture
def mixed(tmp_path):
    question = struct.pack("!6H", 1, 0x100, 1, 0, 0, 0) + b"\x03a\x1bb\x03org\x00\x00\x01\x00\x01"
    packets = [
        (0, segment(1000, SYN, 0)),
        (20 * MS, segment(1000, SYN | ACK, 0, 1, reply=True)),
        (30 * MS, segment(1000, ACK, 1, 1)),
        (100 * MS, segment(1001, SYN, 0)),
        (110 * MS, segment(1001, RST | ACK, 0, 1, reply=True)),
        (200 * MS, segment(1002, SYN, 0)),
        (1200 * MS, segment(1002, SYN, 0)),
        (1300 * MS, segment(1003, ACK, 5, 5)),
        (1400 * MS, ARP),
        (1401 * MS, ARP),
        (1390 * MS, frame("::1", "::2", dport=53, payload=question)),
        (1500 * MS, frame()[:20]),
        (2000 * MS, frame("10.0.0.3", dport=9, payload=bytes(2000))),
    ]
    return timed(tmp_path / "mixed.pcap", packets)


def test_every_figure(gale, mixed):
    result = summary(gale, mixed)
    steps = result.pop("chart")["steps"]
    assert len(steps) == 41 and [step["frames"] for step in steps[:5]] == [3, 0, 2, 0, 1]
    assert result == {
        "first": "2023-11-14T22:13:20.000000000Z",
        "last": "2023-11-14T22:13:22.000000000Z",
        "seconds": 2,
        "totals": {"frames": 13, "wire_bytes": 2701, "packets": 10, "bytes": 2421, "hosts": 5, "conversations": 3, "connections": 6},
        "protocols": [
            {"proto": 17, "ip_version": 4, "frames": 1, "wire_bytes": 2042},
            {"proto": 6, "ip_version": 4, "frames": 8, "wire_bytes": 432},
            {"proto": 17, "ip_version": 6, "frames": 1, "wire_bytes": 87},
        ],
        "non_ip": [
            {"protocol": "ARP", "frames": 2, "wire_bytes": 120},
            {"protocol": "cut headers", "frames": 1, "wire_bytes": 20},
        ],
        "sizes": [{"size": "0-64", "frames": 11}, {"size": "65-127", "frames": 1}, {"size": "1519+", "frames": 1}],
        "hosts": [
            {"host": host, "packets": packets, "bytes": size}
            for host, packets, size in [("10.0.0.2", 9, 2348), ("10.0.0.3", 1, 2028), ("10.0.0.1", 8, 320), ("::1", 1, 73), ("::2", 1, 73)]
        ],
        "services": [
            {"proto": 17, "port": 9, "service": "", "packets": 1, "bytes": 2028},
            {"proto": 6, "port": 80, "service": "", "packets": 8, "bytes": 320},
            {"proto": 17, "port": 53, "service": "dns", "packets": 1, "bytes": 73},
        ],
        "conversations": [
            {"host": "10.0.0.2", "peer": "10.0.0.3", "packets": 1, "bytes": 2028},
            {"host": "10.0.0.1", "peer": "10.0.0.2", "packets": 8, "bytes": 320},
            {"host": "::1", "peer": "::2", "packets": 1, "bytes": 73},
        ],
        "names": [{"name": gale.rows("connections", mixed, "--filter", "port 53")[0]["name"], "connections": 1, "bytes": 73}],
        "tcp": {"connections": 4, "handshakes": 1, "refused": 1, "unanswered": 1, "reset": 0, "retransmits": 1}
        | {"out_of_order": 0, "zero_windows": 0, "rtt_median": 30 * MS, "rtt_p99": 30 * MS},
        "odd": {"dropped": 0, "backwards": 1, "duplicates": 1, "removed": 0, "filtered": 0, "truncated": 0}
        | {"malformed": 1, "oversize": 1, "fragments": 0, "one_sided": 1, "gaps": 0},
    }


def test_the_page(gale, mixed):
    page = gale("summary", mixed, "--time-zone", "Asia/Tokyo").stdout
    lines = [" ".join(line.split()) for line in page.splitlines()]
    assert lines[0] == "span 2023-11-15 07:13:20.000000 JST to 07:13:22.000000, 2.00 s"
    assert "rate 10.8 kb/s and 6.50 p/s on average" in lines and "█" in page
    assert any("udp 4 1 2.04 kB 75.6%" in line for line in lines)
    assert "1 duplicated" in page and "truncated" not in page and "\x1b" not in page
    assert len(lines) <= 50 and max(map(len, page.splitlines())) <= 100


def test_selections(gale, mixed):
    udp, once = summary(gale, mixed, "--filter", "udp"), summary(gale, mixed, "--dedupe", "--top", 1)
    assert (udp["totals"]["frames"], udp["odd"]["filtered"], udp["seconds"]) == (2, 8, 0.61)
    assert (once["totals"]["frames"], once["odd"]["removed"], once["odd"]["duplicates"], len(once["hosts"])) == (12, 1, 0, 1)


def test_no_packets(gale, tmp_path):
    empty = timed(tmp_path / "empty.pcap", [])
    result = summary(gale, empty)
    assert (result["first"], result["hosts"], set(result["totals"].values())) == (None, [], {0})
    assert "0 frames" in gale("summary", empty, "--format", "table").stdout


@pytest.mark.parametrize("far", [-START, 600 * SECOND, 10**18])
def test_a_far_stamp_does_not_ruin_the_chart(gale, tmp_path, far):
    packets = [(n * 100 * MS, numbered(n)) for n in range(300)]
    packets.insert(150, (far, frame()))
    result = summary(gale, timed(tmp_path / "far.pcap", packets))
    chart = result["chart"]
    assert (chart["left_out"], chart["step_seconds"], [step["frames"] for step in chart["steps"]]) == (1, 0.5, [5] * 60)
    assert result["totals"]["frames"] == 301 and result["seconds"] >= 600


def test_any_width_a_pipe_and_the_printed_topology_agree(gale, tmp_path):
    chance, packets, now = random.Random(1), [], 0
    for number in range(30_000):
        now += chance.randrange(-MS, 20 * MS) if number else MS
        data = numbered(number, src=f"10.0.{chance.randrange(4)}.{chance.randrange(50)}", sport=chance.randrange(2000, 2020))
        packets += [(now, data)] * (1 + (number % 100 == 0))
    capture = timed(tmp_path / "long.pcap", packets)
    result = summary(gale, "-", input=capture.read_bytes())
    assert result["odd"]["duplicates"] == 300
    assert result["odd"]["backwards"] == sum(b[0] < a[0] for a, b in zip(packets, packets[1:]))
    by_step = collections.Counter(ns // (5 * SECOND) for ns, _ in packets)
    assert [step["frames"] for step in result["chart"]["steps"]] == [by_step[n] for n in range(max(by_step) + 1)]
    text = gale("summary", capture, "--print-topology").stdout
    for width in (1, 3):
        assert gale.rows("run", gale.topology(f"{text}width: {width}\n")) == [result]


def test_a_capture_that_has_grown_goes_on_from_its_state(gale, tmp_path):
    packets = [(n * 10 * MS, numbered(n, src=f"10.0.0.{n % 7}")) for n in range(1000)]
    capture, state = timed(tmp_path / "in.pcap", packets[:600]), ["--state", tmp_path / "state"]
    assert summary(gale, capture, *state)["totals"]["frames"] == 600
    timed(capture, packets)
    resumed, whole = summary(gale, capture, *state), summary(gale, capture)
    assert [resumed[part] for part in ("chart", "hosts", "sizes")] == [whole[part] for part in ("chart", "hosts", "sizes")]


def test_truncation(gale, tmp_path):
    record = pcap_record(START, frame(payload=bytes(100))[:60])
    (tmp_path / "cut.pcap").write_bytes(pcap_header() + record[:12] + struct.pack("<I", 142) + record[16:])
    result = summary(gale, tmp_path / "cut.pcap")
    assert (result["odd"]["truncated"], result["totals"]["wire_bytes"]) == (1, 142)


def test_drops_that_pcapng_records(gale, tmp_path):
    def block(kind, body):
        return struct.pack("<II", kind, len(body) + 12) + body + struct.pack("<I", len(body) + 12)

    def counts(**by_code):
        return b"".join(struct.pack("<HHQ", int(code[1:]), 8, count) for code, count in by_code.items())

    head = block(0x0A0D0D0A, struct.pack("<IHHq", 0x1A2B3C4D, 1, 0, -1)) + block(1, struct.pack("<HHI", 1, 0, 0))
    packet = struct.pack("<5I", 0, 0, 0, 60, 60) + ARP
    first = head + block(6, packet + counts(o4=2)) + block(5, bytes(12) + counts(o5=1)) + block(5, bytes(12) + counts(o5=30, o7=4))
    second = head + block(6, packet + counts(o4=500)) + block(5, bytes(12) + counts(o5=2**64 - 1))
    (tmp_path / "a.pcapng").write_bytes(first + second)
    assert summary(gale, tmp_path / "a.pcapng")["odd"]["dropped"] == 534
    assert summary(gale, "-", input=first)["odd"]["dropped"] == 34


def test_a_port(gale, netns, wait_until):
    space = netns()
    process = gale.start("summary", "-i", "lo", "--name", "live", inside=space)
    wait_until(lambda: gale("stats", "live", status=None).returncode == 0)
    send = "import socket; s = socket.socket(type=socket.SOCK_DGRAM); s.bind(('127.0.0.1', 9))\n"
    space.run("python3", "-c", send + "for n in range(20): s.sendto(bytes([n]), ('127.0.0.1', 9))")
    (result,) = process.stop().rows
    assert result["services"] == [{"proto": 17, "port": 9, "service": "", "packets": 20, "bytes": 580}]
    assert sum(step["frames"] for step in result["chart"]["steps"]) == 20


def test_a_live_run_says_what_its_memory_could_not_hold(gale, netns, wait_until):
    space = netns()
    process = gale.start("summary", "-i", "lo", "--name", "live", "--memory", "40M", *on_lcores(1), inside=space)
    wait_until(lambda: gale("stats", "live", status=None).returncode == 0)
    send = "import socket; s = socket.socket(type=socket.SOCK_DGRAM); s.bind(('0.0.0.0', 9))\n"
    space.run("python3", "-c", send + "for n in range(1, 150_000): s.sendto(b'', (f'127.{n >> 16}.{n >> 8 & 255}.{n & 255}', 9))")
    (result,) = process.stop().rows
    assert 0 < result["totals"]["packets"] - result["totals"]["hosts"] <= result["odd"]["lumped"]


@pytest.mark.skipif(not shutil.which("capinfos"), reason="capinfos is not installed")
def test_public_captures(gale, captures):
    paths = [path for path in sorted(captures.glob("*.pcap*")) if path.with_suffix(".jsonl").exists()][::3]
    listing = subprocess.check_output(["capinfos", "-TMrcd", *paths], text=True)
    for path, line in zip(paths, listing.splitlines(), strict=True):
        flows = [json.loads(text) for text in path.with_suffix(".jsonl").read_text().splitlines()]
        totals = summary(gale, path)["totals"]
        assert [totals["frames"], totals["wire_bytes"]] == list(map(int, line.split("\t")[1:])), path
        assert totals["bytes"] == sum(flow["bytes"] for flow in flows), path
        assert totals["hosts"] == len({flow[end] for flow in flows for end in ("src", "dst")}), path


def on_terminal(gale, lines, columns, *arguments):
    reader, writer = pty.openpty()
    termios.tcsetwinsize(writer, (lines, columns))
    gale("summary", *arguments, stdout=writer)
    os.close(writer)
    chunks = []
    with open(reader, "rb", buffering=0) as screen, contextlib.suppress(OSError):
        while chunk := screen.read(4096):
            chunks.append(chunk)
    return b"".join(chunks).decode().splitlines()


@pytest.mark.parametrize("lines, columns", [(24, 80), (30, 80), (40, 80), (24, 200), (36, 120), (70, 80)])
def test_the_page_fits_the_screen_with_every_subject(gale, mixed, tmp_path, lines, columns):
    def asking(number):
        labels = (b"\x3c" + b"x" * 60) * 3 + b"\x05site%d\x03org" % number
        question = struct.pack("!6H", 1, 0x100, 1, 0, 0, 0) + labels + b"\x00\x00\x01\x00\x01"
        return frame(f"2001:db8:aaaa:bbbb::{number}", "2001:db8:cccc::53", dport=53, payload=question)

    others = [frame(proto=proto, payload=bytes(8 * proto)) for proto in (2, 4, 47, 50, 89, 103, 112)]
    more = timed(tmp_path / "more.pcap", [(-START, frame())] + list(enumerate(others + [asking(n) for n in range(1, 9)])))
    page = on_terminal(gale, lines, columns, mixed, more)
    assert len(page) < lines and max(map(len, page)) <= columns, "\n".join(page)
    text = " ".join(" ".join(page).split())
    for subject in "span totals rate █ protocols non_ip ARP sizes hosts services conversations names tcp odd".split():
        assert subject in text
    for fact in ("udp 53 dns", "x.site1.org", "1 handshake,", "1 duplicated", "1 malformed", "1 one-sided"):
        assert fact in text
    assert ("wire_bytes" in text) or lines < 70


def test_top_shows_its_rows_on_any_screen(gale, mixed):
    page = on_terminal(gale, 24, 80, mixed, "--top", 5)
    assert "::2 1 73 B 3.0%" in " ".join(" ".join(page).split()) and len(page) > 24
