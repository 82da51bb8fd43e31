# SPDX-License-Identifier: BSD-3-Clause
"""The pcap sink, with tshark as its reader."""

import os
import subprocess

import pytest

from crafted import SECOND, START, Pcapng, ethernet, ipv4, on_lcores, pcap, udp
from support import wait_until


def tshark(path, *fields):
    command = ["tshark", "-n", "-r", path, "-T", "fields", *(f"-e{field}" for field in fields)]
    return [line.split("\t") for line in subprocess.check_output(command, text=True).splitlines()]


@pytest.fixture
def record(gale, tmp_path):
    def run(content, sink, *options, bolts=None, spout=None, status=0):
        (tmp_path / "in").write_bytes(content)
        return gale("run", gale.topology({
            "spouts": {"wire": {"type": "packets", "input": tmp_path / "in", **(spout or {})}},
            "bolts": {**(bolts or {}), "keep": {"type": "pcap", "from": "wire", **sink}},
        }), *options, status=status)

    return run


def numbered(count):
    return [(START + n, ethernet(ipv4(udp(n, payload=bytes(n % 50))))) for n in range(count)]


def test_what_matches_is_written_in_order(record, tmp_path):
    packets, out = numbered(20_000), tmp_path / "out.pcap"
    out.write_bytes(bytes(10**7))
    record(pcap(packets), {"file": out}, *on_lcores(2), spout={"filter": "udp[1] & 1 = 1"})
    assert out.read_bytes() == pcap(packets[1::2])
    record(pcap(packets), {"file": out}, spout={"filter": "tcp"})
    assert out.read_bytes() == pcap([])


def test_several_link_types(record, tmp_path):
    blocks = Pcapng()
    mixed = b"".join([blocks.section(), blocks.interface(), blocks.interface(101),
                      blocks.packet(START + 1, ipv4(udp(1) + bytes(99)), 1),
                      blocks.packet(START + 2, ethernet(ipv4(udp(2))))])
    record(mixed, {"file": tmp_path / "out.pcapng", "snap_length": 61})
    assert tshark(tmp_path / "out.pcapng", "frame.time_epoch", "udp.srcport", "frame.cap_len", "frame.len") == [
        ["1700000040.000000001", "1", "61", "127"], ["1700000040.000000002", "2", "42", "42"]]
    assert ".pcapng" in record(mixed, {"file": tmp_path / "out.pcap"}, status=1).stderr


def test_one_file_stops_at_the_cap(record, tmp_path):
    packets, out = numbered(5000), tmp_path / "out.pcap"
    assert "max_size" in record(pcap(packets), {"file": out, "max_size": 50_000}).stderr
    assert 49_000 < out.stat().st_size <= 50_000 and pcap(packets).startswith(out.read_bytes())


def test_a_ring_keeps_the_newest(record, tmp_path):
    packets, out = numbered(5000), tmp_path / "out.pcap"
    record(pcap(packets), {"file": out, "max_size": 60_000, "files": 3})
    files = [path.read_bytes() for path in [*sorted(tmp_path.glob("out.pcap.*")), out]]
    assert len(files) == 3 and 30_000 < sum(map(len, files)) <= 60_000
    assert all(file.startswith(pcap([])[:16]) for file in files)
    assert pcap(packets).endswith(b"".join(file[24:] for file in files))


def test_it_does_not_overwrite_its_input(record, tmp_path):
    content = pcap(numbered(3))
    sink = {"file": tmp_path / "in"}
    assert "also read by wire" in record(content, sink, status=2).stderr
    assert "also an input" in record(content, sink, spout={"input": tmp_path}, status=1).stderr
    assert (tmp_path / "in").read_bytes() == content


@pytest.mark.parametrize("lcores", [1, 2])
def test_an_alert_gets_a_sample_of_its_own_packets(record, tmp_path, lcores):
    packets = []
    for ms in range(10_000):
        # 10.9.9.9 gets a packet now and then, and a flood in the fifth second.
        flood = 4000 <= ms < 5000 or ms % 500 == 0
        dst = "10.9.9.9" if flood else f"10.1.0.{ms % 100}"
        packets.append((START + ms * SECOND // 1000, ethernet(ipv4(udp(ms), dst=dst))))
    bolts = {
        "count": {"type": "aggregate", "from": "wire", "by": ["dst"], "window": "1s",
                  "compute": {"n": "count"}},
        "flood": {"type": "alert", "from": "count", "by": ["dst"], "when": "n > 500"},
    }
    sink = {"file": tmp_path / "out.pcap", "from": ["wire", "flood"], "sample": 40}
    record(pcap(packets), sink, *on_lcores(lcores), bolts=bolts)
    sample = tshark(tmp_path / "out.pcap", "ip.dst", "udp.srcport")
    assert len(sample) == len({sport for _, sport in sample}) == 40
    assert all(dst == "10.9.9.9" and int(sport) >= 4000 for dst, sport in sample)


def test_an_alert_that_clears_before_its_packets_arrive_still_gets_them(record, tmp_path):
    """On two lcores, an alert may be raised and cleared while the other lcore still has its packets."""
    packets = [
        (START + n * SECOND // 1000, ethernet(ipv4(udp(n) + bytes(100 * (n // 1000 % 3 == 1)), dst=f"10.0.0.{n // 3000}")))
        for n in range(12_000)
    ]
    bolts = {
        "count": {"type": "aggregate", "from": "wire", "by": ["dst"], "window": "1s", "compute": {"b": "sum(bytes)"}},
        "flood": {"type": "alert", "from": "count", "by": ["dst"], "when": "b > 100000"},
    }
    for run in range(6):
        sink = {"file": tmp_path / f"{run}.pcap", "from": ["wire", "flood"], "sample": 300}
        record(pcap(packets), sink, *on_lcores(2), bolts=bolts)
        assert sink["file"].read_bytes().count(b"\x08\x00\x45\x00") == 4 * 300


def test_sampling_options_need_an_alert(record, tmp_path):
    result = record(pcap([]), {"file": tmp_path / "out", "sample": 5}, status=2)
    assert "needs an alert" in result.stderr


def test_a_live_run_keeps_the_file_of_the_last(gale, netns, tmp_path):
    inside, out = netns(), tmp_path / "out.pcap"
    topology = gale.topology({
        "spouts": {"wire": {"type": "packets", "ports": "lo", "filter": "udp port 9"}},
        "bolts": {"keep": {"type": "pcap", "from": "wire", "file": out}},
    })
    for word in "first", "second":
        process = gale.start("run", topology, inside=inside)
        wait_until(lambda: "listening" in process.errors)
        inside.run("bash", "-c", f"printf {word} > /dev/udp/127.0.0.1/9")
        wait_until(lambda: word.encode() in out.read_bytes())
        process.stop()
    (old,) = tmp_path.glob("out.pcap.*")
    assert old.read_bytes().endswith(b"first") and b"first" not in out.read_bytes()


def test_a_capture_is_for_its_owner_alone(record, tmp_path):
    out = tmp_path / "out.pcap"
    out.write_text("old")
    out.chmod(0o644)
    record(pcap(numbered(5000)), {"file": out, "max_size": 60_000, "files": 3})
    assert [path.stat().st_mode & 0o777 for path in tmp_path.glob("out.pcap*")] == [0o600] * 3


def flood_of(key, before):
    return {
        "keyed": {"from": "wire", **before},
        "count": {"type": "aggregate", "from": "keyed", "by": [key], "window": "1s"},
        "flood": {"type": "alert", "from": "count", "by": [key], "when": "count > 50"},
    }


def sweep():
    """In one second, 100 hosts of 10.9.8.0/23 get a packet, and 30 of each neighbouring network."""
    targets = [f"10.9.{8 + n % 2}.{n + 1}" for n in range(100)]
    others = [f"10.9.{net}.{n + 1}" for net in (7, 10) for n in range(30)]
    return targets, pcap([(START + n, ethernet(ipv4(udp(n), dst=dst))) for n, dst in enumerate(others + targets)])


@pytest.mark.parametrize("key, formula, match", [
    ("dst", "prefix(dst, 23, 64)", []),
    ("net", "prefix(dst, 23, 64)", []),
    ("net", "if(is_ipv4(dst), prefix(dst, 23, 0), dst)", ["dst=net/23/128"]),
    ("net", "if(dst in 10.9.8.0/23, '10.9.8.0/23', if(dst in 10.9.7.0/24, 'a', 'b'))", ["dst=net"]),
])
def test_an_alert_on_a_prefix_gets_the_packets_of_that_prefix(record, tmp_path, key, formula, match):
    targets, content = sweep()
    sink = {"file": tmp_path / "out.pcap", "from": ["wire", "flood"], "match": match}
    record(content, sink, bolts=flood_of(key, {"type": "project", "compute": {key: formula}}))
    assert sorted(dst for (dst,) in tshark(tmp_path / "out.pcap", "ip.dst")) == sorted(targets)


def test_an_empty_sample_is_reported(record, tmp_path):
    bolts = flood_of("dst", {"type": "project", "compute": {"dst": "192.0.2.1"}})
    result = record(sweep()[1], {"file": tmp_path / "out.pcap", "from": ["wire", "flood"]}, bolts=bolts)
    assert "no packet was found for an alert" in result.stderr


def test_a_stalled_reader_does_not_keep_several_tasks_from_closing(gale, tmp_path):
    packets = [(START + n * SECOND // 1000, ethernet(ipv4(udp(1, payload=bytes(1000))))) for n in range(5000)]
    (tmp_path / "in").write_bytes(pcap(packets))
    topology = gale.topology({
        "width": 4, "drain": "100ms",
        "spouts": {"wire": {"type": "packets", "input": tmp_path / "in", "loop": 1000}},
        "bolts": {**flood_of("dst", {"type": "filter", "where": "true"}),
                  "keep": {"type": "pcap", "from": ["wire", "flood"], "file": "-", "sample": 10**9}},
    })
    reader, writer = os.pipe()
    process = gale.start("run", topology, "--stats", tmp_path / "stats", stdout=writer)
    assert os.read(reader, 1)
    assert "did not drain" in process.stop(status=1).errors
    assert "not_written" in (tmp_path / "stats").read_text()  # they are written after every task has closed
    os.close(reader), os.close(writer)
