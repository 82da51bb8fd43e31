# SPDX-License-Identifier: BSD-3-Clause
"""What tables add for people: names, shares, bits a second, local time, and one table for single rows."""

import pytest

from support import frame, write_pcap

START, SECOND = 1_700_000_000 * 10**9, 10**9
ARP = bytes(12) + b"\x08\x06" + bytes(28)


@pytest.fixture
def capture(tmp_path):
    """Second 0 has 40 + 160 bytes of TCP and 50 of UDP; second 1 has 50 of IPv6."""
    packets = [
        (0, frame(proto=6, flags=0x12)),
        (SECOND // 4, frame(payload=bytes(22))),
        (SECOND // 2, frame(proto=6, flags=0x11, payload=bytes(120))),
        (SECOND, frame("::1", "::2", payload=bytes(2))),
        (SECOND, ARP),
    ]
    return write_pcap(tmp_path / "in.pcap", [(START + ns, data) for ns, data in packets])


@pytest.fixture
def table(gale, capture):
    return lambda *options: [line.split() for line in gale("flows", capture, "--format=table", *options).stdout.splitlines()]


def topology(gale, capture, **bolts):
    return gale.topology({"spouts": {"wire": {"type": "packets", "input": capture}}, "bolts": bolts})


def test_names_follow_the_meaning_and_not_the_name(gale, capture, table):
    options = ["--by", "p=proto,ethertype,proto=ttl", "--compute", "seen=or(tcp_flags)", "--compute", "n=sum(tcp_flags)"]
    assert table(*options)[1] == ["tcp", "IPv4", "64", "2", "200", "FIN|SYN|ACK", "35"]
    assert table(*options, "--numeric")[1] == ["6", "2048", "64", "2", "200", "19", "35"]
    assert table("--by", "proto=sport - 994")[1][0] == "6"
    assert gale.rows("flows", capture, *options, "--top", 1)[0].items() >= {"p": 6, "ethertype": 2048, "seen": 19}.items()


def test_shares_are_of_all_rows_even_with_top(gale, capture, table):
    assert table("--by", "proto", "--share", "--top", 1)[:2] == [["proto", "packets", "bytes", "share"], ["tcp", "2", "200", "66.7%"]]
    assert [row[-1] for row in table("--by", "proto", "--share", "--sort", "packets")[1:]] == ["50.0%", "50.0%"]
    assert [row[-1] for row in table("--by", "proto", "--share", "--every", "1s") if "%" in "".join(row)] == ["80.0%", "20.0%", "100.0%"]
    path = topology(gale, capture, top={"type": "top", "from": "wire", "by": "bytes"}, out={"type": "print", "from": "top", "share": "bytes"})
    assert "a share needs all the rows" in gale("run", path, status=2).stderr


def test_bits_a_second(gale, capture, table):
    assert [row[-1] for row in table("--by", "none", "--every", "500ms", "--bits")] == ["bits/s", "1440", "2560", "800"]
    assert table("--by", "proto", "--bits")[:2] == [["proto", "packets", "bytes", "bits/s"], ["tcp", "2", "200", "3200"]]
    assert table("--by", "ip_version", "--bits")[2] == ["6", "1", "50", "-"]
    sums = {"type": "aggregate", "from": "wire", "window": "2s", "slide": "1s"}
    path = topology(gale, capture, sums=sums, out={"type": "print", "from": "sums", "bits": "count"})
    assert "the windows slide" in gale("run", path, status=2).stderr


@pytest.mark.parametrize(
    "zone, first",
    [("UTC", "14T22:13:20.000000000Z"), ("Asia/Kolkata", "15T03:43:20.000000000+05:30"), ("-03:30", "14T18:43:20.000000000-03:30")],
)
def test_one_row_a_window_is_one_table(table, zone, first):
    rows = table("--by", "none", "--every", "1s", f"--time-zone={zone}")
    assert rows[:2] == [["window", "packets", "bytes"], [f"2023-11-{first}", "3", "250"]] and len(rows) == 3


@pytest.mark.parametrize("width", [1, 2])
def test_arguments_may_be_expressions(gale, capture, width):
    compute = {
        "udp": "count(proto == udp)",
        "fins": "count(tcp_flags & FIN)",
        "web": "count(dport in [80, 443])",
        "bits": "sum(max(bytes, 50) * 8)",
        "half": "quantile(bytes / 2, 1)",
        "all": "count(*)",
    }
    path = topology(gale, capture, sums={"type": "aggregate", "from": "wire", "compute": compute}, out={"type": "print", "from": "sums"})
    cores = ["--cores", "0"] if width == 1 else []
    assert gale.rows("run", path, *cores) == [{"udp": 2, "fins": 1, "web": 4, "bits": 2480, "half": 80, "all": 4}]
    assert "count needs a condition" in gale("flows", capture, "--compute", "n=count(src)", status=2).stderr


def test_tested_flags_are_still_flags(table):
    assert table("--by", "f=tcp_flags & SYN", "--where", "tcp_flags & SYN")[1][0] == "SYN"


@pytest.mark.parametrize("where", ["port == 80", "443 != port", "port in [1, 53]", "port > 1023", "port in 0..1023"])
def test_an_interface_is_not_taken_for_a_port(gale, capture, where):
    assert "write sport or dport" in gale("flows", capture, "--where", where, status=2).stderr


@pytest.mark.parametrize("where, packets", [("port == 0", 4), ("port in [1, 2]", 0), ("int(port) < 80", 4)])
def test_an_interface_can_be_tested(gale, capture, where, packets):
    assert gale.rows("flows", capture, "--by", "none", "--where", where)[0]["packets"] == packets


@pytest.mark.parametrize(
    "last, message",
    [
        ({"type": "aggregate", "by": ["size"]}, '"size" is u32 in a, but double in b'),
        ({"type": "filter", "where": "size > 1"}, '"size" is u32 in a, but double in b'),
        ({"type": "aggregate", "by": ["half"]}, "b has it, but a does not"),
        ({"type": "project", "compute": {"a": "bytes", "b": "a * 2"}}, '"a" is computed by this same component'),
    ],
)
def test_a_missing_field_is_explained(gale, capture, last, message):
    a = {"type": "project", "from": "wire", "compute": {"size": "bytes"}}
    b = a | {"compute": {"size": "bytes / 1", "half": "bytes / 2"}}
    assert message in gale("run", topology(gale, capture, a=a, b=b, last=last | {"from": ["a", "b"]}), status=2).stderr
