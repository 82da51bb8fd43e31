# SPDX-License-Identifier: BSD-3-Clause
"""The options of `gale flows`, and what it says beside its results."""

import csv
import socket
import subprocess
import time

import pytest

import support
from crafted import A, B, SECOND, START, ethernet, ipv4, on_terminal, pcap, stamp, udp


@pytest.fixture
def capture(tmp_path):
    """Flow n, of 1 to 30, has n packets; the bytes fall as n rises. There is one ARP frame."""
    packets = [(START + k * SECOND // 10, ethernet(ipv4(udp(n), length=60000 // n**2)))
               for k in range(30) for n in range(k + 1, 31)]
    (tmp_path / "in.pcap").write_bytes(pcap([*packets, (START, ethernet(bytes(28), 0x806))]))
    return tmp_path / "in.pcap"


def test_a_row(gale, capture):
    result = gale("flows", capture, "--filter", "port 3")
    assert result.stderr == ""
    assert gale.rows("flows", capture, "--filter", "port 3") == [{
        "src": A, "dst": B, "proto": 17, "sport": 3, "dport": 2000, "packets": 3, "bytes": 19998,
        "first": stamp(START), "last": stamp(START + SECOND // 5)}]


@pytest.mark.parametrize("options, sports", [
    (("--top", "3"), [1, 2, 3]),
    (("--top", "3", "--sort", "packets"), [30, 29, 28]),
    (("--sort", "packets"), list(range(30, 0, -1))),
    (("--top", "2", "--sort", "packets", "--every", "1s"), [10, 11, 20, 21, 30, 29]),
])
def test_ranking(gale, capture, options, sports):
    assert [row["sport"] for row in gale.rows("flows", capture, *options)] == sports


def test_csv_by_other_fields(gale, capture):
    (row,) = csv.DictReader(gale("flows", capture, "--by", "dport,ttl", "--format", "csv").stdout.splitlines())
    assert list(row.items())[:3] == [("dport", "2000"), ("ttl", "64"), ("packets", "465")]


def test_a_terminal_gets_a_table_and_a_summary(gale, capture):
    lines = on_terminal(gale, "flows", capture).splitlines()
    assert "src" in lines[0] and "60.0 k" in lines[1] and "top 20 of 30" in lines[21]
    assert "30 flows, 465 packets" in lines[-1] and "1 not IP" in lines[-1]


def test_a_slow_file_has_a_progress_bar(gale, capture):
    began = time.monotonic()
    shown = on_terminal(gale, "flows", capture, "--loop", "30", "--rate", "13000")
    assert time.monotonic() - began > 1
    assert "% [" in shown and "13,950 packets" in shown


@pytest.mark.parametrize("options", [
    (), ("--by", "sport", "--every", "1s", "--top", "2", "--filter", "udp and not port 1", "--inner"),
])
def test_the_printed_topology_does_the_same(gale, capture, options):
    topology = gale.topology(gale("flows", capture, *options, "--print-topology").stdout)
    expected = sorted(gale("flows", capture, *options).stdout.splitlines())
    assert expected and sorted(gale("run", topology).stdout.splitlines()) == expected


@pytest.mark.parametrize("options, message", [
    (("--by", "src,dprot"), 'did you mean "dport"'),
    (("--by", "bytes"), "result"),
    (("--filter", "port and"), 'bad filter "port and"'),
    (("--from", "noon"), "noon"),
    (("--from", "2024-02-01", "--to", "2024-01-01"), "is before"),
    (("--every", "0s"), "--every"),
    (("--top", "0"), "--top"),
    (("--loop", "x"), "--loop"),
    (("-i", "lo"), "not both"),
    (("-", "-"), "only once"),
])
def test_bad_usage_is_one_line(gale, capture, options, message):
    result = gale("flows", capture, *options, status=2)
    (line,) = result.stderr.removesuffix("Try 'gale flows --help'.\n").splitlines()
    assert message in line and not result.stdout


@pytest.mark.parametrize("options, records", [((), 30), (("--by", "src,dst", "--every", "1s"), 3)])
def test_ipfix_reaches_a_collector(gale, spawn, capture, tmp_path, options, records):
    port, folder = support.free_port(socket.SOCK_DGRAM), tmp_path / "collected"
    folder.mkdir()
    collector = spawn("nfcapd", "-b", "127.0.0.1", "-p", port, "-w", folder)
    support.wait_until(lambda: support.queued_bytes(port) is not None)
    assert gale("flows", capture, "--ipfix", f"127.0.0.1:{port}", *options).stdout == ""
    support.wait_until(lambda: support.queued_bytes(port) == 0)
    collector.stop()
    summary = subprocess.check_output(["nfdump", "-R", folder, "-I"], text=True)
    assert f"Flows: {records}\n" in summary and "Packets: 465\n" in summary
