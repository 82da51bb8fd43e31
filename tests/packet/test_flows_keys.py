# SPDX-License-Identifier: BSD-3-Clause
"""--by, --where, --compute, --sort and --write of `gale flows`."""

import collections
import ipaddress
import random

import pytest

from crafted import SECOND, START, ethernet, ipv4, ipv6, on_lcores, pcap, stamp, udp

Packet = collections.namedtuple("Packet", "time src dst sport bytes frame")


@pytest.fixture(scope="module")
def packets():
    rng, made = random.Random(1), []
    for n in range(4000):
        if n % 5:
            header, ends = ipv4, [f"10.{rng.randrange(2)}.{rng.randrange(3)}.{rng.randrange(9)}" for _ in "sd"]
        else:
            header, ends = ipv6, [f"2001:db8:{rng.randrange(1, 3)}:{rng.randrange(1, 3)}::{rng.randrange(1, 4)}" for _ in "sd"]
        sport = rng.randrange(1000, 1003)
        packet = header(udp(sport, payload=bytes(rng.randrange(200))), src=ends[0], dst=ends[1])
        made.append(Packet(START + n * SECOND // 2000, *ends, sport, len(packet), ethernet(packet)))
    return made


@pytest.fixture
def capture(packets, tmp_path):
    (tmp_path / "in.pcap").write_bytes(pcap((packet.time, packet.frame) for packet in packets))
    return tmp_path / "in.pcap"


def net(address, for4=24, for6=64):
    return str(ipaddress.ip_network((address, for6 if ":" in address else for4), strict=False))


@pytest.mark.parametrize("options, columns, keys", [
    (("--by", "host"), ["host"], lambda p: [(p.src,), (p.dst,)]),
    (("--by", "host,peer"), ["host", "peer"], lambda p: [(p.src, p.dst), (p.dst, p.src)]),
    (("--by", "src/24"), ["src"], lambda p: [(net(p.src),)]),
    (("--by", "sport, dst/16/48"), ["sport", "dst"], lambda p: [(p.sport, net(p.dst, 16, 48))]),
    (("--by", "net=prefix(src, abs(sport - 999) * 8, 32)"), ["net"], lambda p: [(net(p.src, (p.sport - 999) * 8, 32).split("/")[0],)]),
    (("--by", "host/24", "--every", "1s"), ["window", "host"],
     lambda p: [(stamp(p.time - p.time % SECOND), net(end)) for end in (p.src, p.dst)]),
    (("--by", "size=if(bytes in [0..99, 200..999], 'odd, one', 'usual'),low=min(src, dst) == src"), ["size", "low"],
     lambda p: [("usual" if 100 <= p.bytes < 200 else "odd, one", p.src <= p.dst)]),
    (("--by", "src", "--where", "bytes > 150 and dst in 10.1.0.0/16"), ["src"],
     lambda p: [(p.src,)] * (p.bytes > 150 and p.dst.startswith("10.1."))),
    (("--by", "host", "--where", "host in 10.1.0.0/16"), ["host"],
     lambda p: [(end,) for end in (p.src, p.dst) if end.startswith("10.1.")]),
])
def test_keys(gale, packets, capture, options, columns, keys):
    expected = collections.defaultdict(lambda: [0, 0])
    for packet in packets:
        for key in keys(packet):
            expected[key][0] += 1
            expected[key][1] += packet.bytes
    printed = gale.topology(gale("flows", capture, *options, "--print-topology").stdout)
    for rows in gale.rows("flows", capture, *options, *on_lcores(3)), gale.rows("run", printed, *on_lcores(1)):
        assert list(rows[0]) == [*columns, "packets", "bytes", "first", "last"]
        assert len(rows) == len(expected)
        assert {tuple(row[name] for name in columns): [row["packets"], row["bytes"]] for row in rows} == expected


def test_results_read_the_whole_address_of_a_prefix(gale, packets, capture):
    rows = gale.rows("flows", capture, "--by", "src/24", "--compute", "hosts=distinct(src)", "--sort", "hosts", *on_lcores(3))
    hosts = collections.Counter(net(src) for src in {packet.src for packet in packets})
    assert [(row["src"], row["hosts"]) for row in rows] == sorted(hosts.items(), key=lambda item: (-item[1], item[0]))


def test_ranking_by_the_number_of_flows(gale, packets, capture):
    flows = collections.Counter(src for src, *_ in {(packet.src, packet.dst, packet.sport) for packet in packets})
    rows = gale.rows("flows", capture, "--by", "src", "--sort", "flows", "--top", "5")
    assert [row["flows"] for row in rows] == [count for _, count in flows.most_common(5)]
    assert all(row["flows"] == flows[row["src"]] for row in rows)


def test_the_number_of_flows_is_exact_however_large(gale, packets, capture):
    flows = len({(packet.src, packet.dst, packet.sport) for packet in packets})
    (row,) = gale.rows("flows", capture, "--by", "none", "--sort", "flows", *on_lcores(3))
    assert row["flows"] == flows > 2000


@pytest.mark.parametrize("options, cause", [
    (("--compute", "most=max(bytes)", "--sort", "most", "--share"), "max(bytes) add up to no whole"),
    (("--sort", "sport", "--share"), "their key sport"),
    (("--compute", "bytes=mean(bytes)", "--bits"), "needs bytes to be a sum"),
])
def test_shares_and_rates_are_only_of_amounts(gale, capture, options, cause):
    assert cause in gale("flows", capture, "--by", "sport", *options, status=2).stderr


def test_a_hosts_share_is_of_the_traffic(gale, packets, capture):
    host, _, size, share = gale("flows", capture, "--by", "host", "--share").stdout.splitlines()[1].split()
    assert share == f"{int(size) / sum(packet.bytes for packet in packets):.1%}"
    assert gale("flows", capture, "--by", "host", "--where", f"host == {host}", "--share").stdout.split()[-1] == "100.0%"


def test_a_result_without_a_value_is_a_dash_in_a_table(gale, capture):
    table = gale("flows", capture, "--by", "none", "--where", "bytes == 0", "--compute", "m=mean(bytes)", "--format", "table")
    assert table.stdout.split()[-3:] == ["0", "0", "-"]


def test_arguments_may_be_expressions(gale, packets, capture):
    (row,) = gale.rows("flows", capture, "--by", "none", "--compute", "bits=sum(bytes * 8)", "--compute",
                       "some=sum(sport in [1000, 1002])", "--compute", "most=quantile((bytes + 1) * 2, 1.0)")
    assert (row["bits"], row["some"], row["most"]) == (
        sum(p.bytes * 8 for p in packets), sum(p.sport != 1001 for p in packets), max(p.bytes + 1 for p in packets) * 2)


def test_a_result_replaces_the_default_of_its_name(gale, packets, capture):
    (row,) = gale.rows("flows", capture, "--by", "none", "--compute", "bytes=sum(wire_bytes)")
    assert row["bytes"] == sum(len(packet.frame) for packet in packets)


def test_a_table_is_looked_up_by_host(gale, packets, capture, tmp_path):
    (tmp_path / "sites.csv").write_text("network,site\n10.0.0.0/16,north\n10.1.0.0/16,south\n::/0,six\n")
    rows = gale.rows("flows", capture, "--lookup", f"host={tmp_path / 'sites.csv'}", "--by", "host_site")
    sites = {"10.0": "north", "10.1": "south", "2001": "six"}
    assert {row["host_site"]: row["packets"] for row in rows} == collections.Counter(
        sites[end[:4]] for packet in packets for end in (packet.src, packet.dst))


def test_write_keeps_each_counted_packet_once(gale, packets, capture, tmp_path):
    gale("flows", capture, "--by", "host", "--where", "sport == 1001", "--write", tmp_path / "out.pcap", *on_lcores(2))
    header = len(pcap([]))
    expected = pcap((packet.time, packet.frame) for packet in packets if packet.sport == 1001)
    assert (tmp_path / "out.pcap").read_bytes()[header:] == expected[header:]


@pytest.mark.parametrize("options, message", [
    (("--by", "src/64"), "up to 32 for IPv4"),
    (("--by", "src/24/64/1"), "src/BITS/BITS"),
    (("--by", "sport/8"), "prefix"),
    (("--by", "src,src/24"), 'two keys are named "src"'),
    (("--by", "bytes>100"), "needs a name"),
    (("--by", "src,"), 'no field ""'),
    (("--by", "x=(bytes"), 'expected ")"'),
    (("--by", "x=bytes),src"), "unmatched"),
    (("--compute", "n=sum(bytes + dprot)"), 'did you mean "dport"'),
    (("--compute", "n=sum(bytes"), "sum(bytes"),
    (("--where", "dprot == 1"), 'did you mean "dport"'),
    (("--compute", "distinct(dst)"), "NAME=FUNCTION"),
    (("--compute", "n=distnct(dst)"), "distinct"),
    (("--sort", "pakets"), 'did you mean "packets"'),
    (("--write", "-"), "needs a file"),
    (("--where", "host == ::1"), "need --by host"),
    (("--by", "host", "--where", "host == ::1", "--write", "out.pcap"), "once for each host"),
])
def test_bad_usage_is_one_line(gale, capture, options, message):
    result = gale("flows", capture, *options, status=2)
    (line,) = result.stderr.removesuffix("Try 'gale flows --help'.\n").splitlines()
    assert message in line and not result.stdout


def test_write_never_replaces_the_input(gale, capture):
    before = capture.read_bytes()
    assert gale("flows", capture, "--write", capture, status=2).stderr
    assert capture.read_bytes() == before
