# SPDX-License-Identifier: BSD-3-Clause
"""The options of `gale connections`, and its export of biflows."""

import csv
import socket
import subprocess

import pytest

import support
from crafted import A, B, ICMP, SECOND, START, ethernet, ipv4, ipv6, on_lcores, on_terminal, pcap, stamp, udp
from dialogues import CLIENT, SERVER, Dialogue, client_hello, dns, records, write_dialogues


@pytest.fixture
def capture(tmp_path):
    """Three handshakes for two names, four lookups of which one fails, and two requests."""
    dialogues = [Dialogue(40000 + n, 443).connect().send(CLIENT, records(client_hello(name))).send(SERVER, bytes(size))
                 for n, (name, size) in enumerate([(b"a", 100), (b"b", 9000), (b"a", 200)])]
    dialogues += [Dialogue(41000 + n, 53).datagram(CLIENT, dns(n, b"c")).datagram(SERVER, dns(n, b"c", 1, 3 * (n == 3))) for n in range(4)]
    dialogues.append(Dialogue(42000, 80).connect().send(CLIENT, b"GET / HTTP/1.1\r\nHost: d:80\r\n\r\n" * 2))
    return write_dialogues(tmp_path / "in.pcap", dialogues)


@pytest.mark.parametrize("options, columns, expected", [
    (("--by", "name", "--top", "3"), "name connections packets", [("b", 1, 11), ("a", 2, 10), ("c", 4, 8)]),
    (("--by", "dst/24,dport", "--compute", "slowest=max(rtt)", "--sort", "dport"), "dst dport slowest",
     [("10.0.0.0/24", 443, 2000), ("10.0.0.0/24", 80, 2000), ("10.0.0.0/24", 53, 0)]),
    (("--by", "host", "--sort", "connections"), "host connections", [(A, 8), (B, 8)]),
    (("--compute", "names=distinct(name)"), "connections names", [(8, 4)]),
    (("--where", "service == 'tls'", "--sort", "bytes"), "sport", [(40001,), (40002,), (40000,)]),
    (("--top", "1", "--every", "1h"), "name", [("b",)]),
    (("--log", "dns", "--where", "id == 2", "--top", "1", "--every", "1d"), "id window", [(2, stamp(START - START % (86400 * SECOND)))]),
    (("--log", "dns", "--by", "name,code", "--top", "9"), "name code count", [("c", "NOERROR", 3), ("c", "NXDOMAIN", 1)]),
    (("--log", "dns", "--where", "code != 'NOERROR'"), "id", [(3,)]),
    (("--log", "tls", "--by", "name", "--sort", "count"), "name count", [("a", 2), ("b", 1)]),
    (("--log", "http", "--by", "host,name"), "host name count", [("d:80", "d", 2)]),
])
def test_options(gale, capture, options, columns, expected):
    printed = gale.topology(gale("connections", capture, *options, "--print-topology").stdout)
    for rows in gale.rows("connections", capture, *options, *on_lcores(3)), gale.rows("run", printed, *on_lcores(1)):
        assert [tuple(row[name] for name in columns.split()) for row in rows] == expected


def test_a_long_connection_is_counted_once_over_its_windows(gale, tmp_path):
    (tmp_path / "in.pcap").write_bytes(pcap((START + n * SECOND, ethernet(ipv4(udp()))) for n in range(45)))
    rows = gale.rows("connections", tmp_path / "in.pcap", "--by", "dst", "--every", "10s")
    assert len(rows) >= 4 and not any(row.get("late") for row in rows)
    assert [sum(row[name] for row in rows) for name in ("connections", "packets")] == [1, 45]


@pytest.mark.parametrize("log, first, summary", [
    ("connections", "b", "8 connections"), ("dns", "NOERROR", "4 lookups"), ("tls", "TLSv13", "3 handshakes"), ("http", "d:80", "2 requests")])
def test_tables_have_the_main_columns(gale, capture, log, first, summary):
    result = gale("connections", capture, "--log", log, "--format", "table")
    header, row, *_ = result.stdout.splitlines()
    assert len(header) < 150 and first in row.split() and summary in result.stderr


@pytest.mark.parametrize("options, shown", [
    (("--top", "1"), "2.00 µs"), (("--log", "dns"), "1.00 µs"), (("--by", "dport", "--compute", "slow=quantile(rtt, 0.9)"), "2.00 µs")])
def test_a_terminal_shows_durations_with_their_unit(gale, capture, options, shown):
    assert shown in on_terminal(gale, "connections", capture, *options)


def test_write_keeps_the_filtered_packets(gale, capture, tmp_path):
    rows = gale.rows("connections", capture, "--filter", "port 53", "--write", tmp_path / "out.pcap")
    assert len(rows) == 4
    assert sorted(gale.rows("connections", tmp_path / "out.pcap"), key=str) == sorted(rows, key=str)


@pytest.mark.parametrize("options, message", [
    (("--log", "ftp"), "dns"),
    (("--sort", "flows"), "--by"),
    (("--by", "nmae"), 'did you mean "name"'),
    (("--log", "tls", "--where", "status == 200"), 'no field "status"'),
    (("--ipfix", "127.0.0.1", "--by", "name"), "each connection"),
    (("--write", "out.pcap", "--where", "rtt > 0"), "--filter"),
])
def test_bad_usage_is_one_line(gale, capture, options, message):
    result = gale("connections", capture, *options, status=2)
    (line,) = result.stderr.removesuffix("Try 'gale connections --help'.\n").splitlines()
    assert message in line and not result.stdout


def test_nfcapd_reads_both_directions(gale, spawn, capture, tmp_path):
    port, folder = support.free_port(socket.SOCK_DGRAM), tmp_path / "collected"
    folder.mkdir()
    collector = spawn("nfcapd", "-b", "127.0.0.1", "-p", port, "-w", folder)
    support.wait_until(lambda: support.queued_bytes(port) is not None)
    rows = gale.rows("connections", capture, "--ipfix", f"127.0.0.1:{port}", "--format", "json")
    support.wait_until(lambda: support.queued_bytes(port) == 0)
    collector.stop()
    shown = subprocess.check_output(["nfdump", "-R", folder, "-q", "-N", "-o", "fmt:%sp,%ipkt,%ibyt,%opkt,%obyt"], text=True)
    assert len(rows) == 8 and sorted([int(cell) for cell in line] for line in csv.reader(shown.splitlines())) == sorted(
        [row[name] for name in ("sport", "src_packets", "src_bytes", "dst_packets", "dst_bytes")] for row in rows)


def test_tshark_reads_names_and_icmp_in_the_smallest_messages(gale, tmp_path):
    dialogues = [Dialogue(40000 + n).connect().send(CLIENT, records(client_hello(name)))
                 for n, name in enumerate([b"caf\xc3\xa9\x1b\xff\xc2\x9b.example", b"x" * 300])]
    dialogues.append(Dialogue())
    dialogues[-1].frames = [ethernet(ipv4(bytes([3, 4]) + bytes(6), ICMP)), ethernet(ipv6(bytes([128]) + bytes(7), 58))]
    capture = write_dialogues(tmp_path / "in.pcap", dialogues)
    with socket.socket(type=socket.SOCK_DGRAM) as collector:
        collector.bind(("127.0.0.1", 0))
        topology = gale("connections", capture, "--ipfix", "%s:%d" % collector.getsockname(), "--print-topology").stdout
        gale("run", gale.topology(topology.replace("biflow:", "mtu: 256\n    biflow:")))
        messages = []
        while support.queued_bytes(collector.getsockname()[1]):
            messages.append(collector.recv(9000))
    assert max(map(len, messages)) <= 256
    (tmp_path / "export.pcap").write_bytes(pcap((START, ethernet(ipv4(udp(1, 4739, message)))) for message in messages))
    shown = subprocess.check_output(["tshark", "-r", tmp_path / "export.pcap", "-V"], text=True)
    assert "Malformed" not in shown and "Octets: 40 (Reverse Type 1" in shown
    assert "café????.example" in shown and "x" * 60 in shown and "ApplicationName: tls" in shown
    assert "ICMP Type: 0x0304" in shown and "IPv6 ICMP Type: 128" in shown
