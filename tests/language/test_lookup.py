# SPDX-License-Identifier: BSD-3-Clause
"""The layouts of look-up tables, MaxMind databases, and the memory that tables and expressions take."""

import gzip
import ipaddress
import json
import os
import random
import struct
import subprocess
import sys
import tarfile

import pytest
from test_transform import chain, lines, look_up

from support import ROOT, frame, wait_until, write_pcap

sys.path.append(str(ROOT / "perf"))
from mmdb import write_mmdb  # noqa: E402


@pytest.fixture
def table(gale, tmp_path):
    """table(file content, kind of the key `k`, options) is a topology that sets `hit`."""

    def make(content, kind="ip", **options):
        if content is not None:
            (tmp_path / "t").write_bytes(content.encode() if isinstance(content, str) else content)
        return chain(gale, {"k": kind}, {"type": "lookup", "file": "t", "key": "k", "found": "hit", **options})

    return make


def added(gale, path, *keys):
    """The added fields for each key, or None for a miss."""
    rows = look_up(gale, path, keys)
    return [{name: row[name] for name in list(row)[1:-1]} if row["hit"] else None for row in rows]


def unnamed(first, *values):
    return {f"column_{first + i}": value for i, value in enumerate(values)}


AWS = {
    "syncToken": "1",
    "prefixes": [{"ip_prefix": "192.0.2.0/24", "region": "r1", "service": name} for name in ("ALL", "EC2", "ALL")],
    "ipv6_prefixes": [{"ipv6_prefix": "2001:db8::/32", "region": "r2", "service": "S3"}],
}
AZURE = {"cloud": "Public", "values": [{"name": "Sql", "properties": {"id": 7, "addressPrefixes": ["192.0.2.0/24"]}}]}
PERMITTED = {"list": "LAB", "action": "permit"}

# Each file holds 192.0.2.0/24, and neither address beside it.
LAYOUTS = {
    "start and end": ("start_ip,end_ip,country\n192.0.2.0,192.0.2.255,ZZ\n", {"country": "ZZ"}),
    "end apart": ("Last IP;Site;First IP\n192.0.2.255;A;192.0.2.0\n", {"site": "A"}),
    "other language": ("von,bis,ort\n192.0.2.0,192.0.2.255,A\n", {"ort": "A"}),
    "db-ip": ("192.0.2.0,192.0.2.255,ZZ\n2001:db8::,2001:db8::ff,YY\n", unnamed(3, "ZZ")),
    "ip2location": ('"0","16777215","-"\n"3221225984","3221226239","ZZ"\n', unnamed(3, "ZZ")),
    "ip2location 6": ('"0","281470681743359","-"\n"281473902969344","281473902969599","ZZ"\n', unnamed(3, "ZZ")),
    "id first": ("id,a,b\n1,3221225984,3221226239\n", {"id": "1"}),
    "iptoasn": ('192.0.2.0\t192.0.2.255\t64500\t"A" LLC, #1\n', unnamed(3, "64500", '"A" LLC, #1')),
    "gzip": (gzip.compress(b"192.0.2.0\t24\t64500,64501\n", mtime=0), unnamed(3, "64500,64501")),
    "hyphen": ("range,site\n192.0.2.0 - 192.0.2.255,A\n", {"site": "A"}),
    "padded": ("192.000.002.000 - 192.000.002.255 , 000 , A\n", unnamed(2, "000", "A")),
    "mask": ("network,site,netmask\n192.0.2.0,A,255.255.255.0\n", {"site": "A"}),
    "length": ("network,prefix length\n192.0.2.0,/24\n", {}),
    "slash mask": ("192.0.2.0/255.255.255.0\n", {}),
    "stars": ("192.0.2.*\n", {}),
    "access list": ("access-list 1 permit 192.0.2.0 0.0.0.255\n", unnamed(1, "access-list", "1", "permit")),
    "geofeed": ("# feed\n10.0.0.0/8,YY\n192.0.2.0/24,ZZ,ZZ-A,Town,\n", unnamed(2, "ZZ", "ZZ-A", "Town", "")),
    "pmacct": ("64500,192.0.2.0/24\n", unnamed(1, "64500")),
    "blanks": ("10.0.0.0/8 B\n192.0.2.0/24   Foo, Inc # lab\n", unnamed(2, "Foo, Inc")),
    "long names": ("10.0.0.0/8 DE Foo Ltd\n192.0.2.0/24 ZZ Acme Big Corp\n", unnamed(2, "ZZ", "Acme Big Corp")),
    "json by prefix": ('{"192.0.2.0/24": {"name": "a", "gw": "192.0.3.0"}}', {"name": "a", "gw": "192.0.3.0"}),
    "json values": ('{"nets": {"192.0.2.0/24": ["a", "b"], "10.0.0.0/8": "c"}}', {"value": "a,b"}),
    "blanks and header": ("net     owner\n192.0.2.0/24  Foo Inc\n", {"owner": "Foo Inc"}),
    "drop": ('; List "x", 2024\n;Expires\n192.0.2.0/24 ; R1\n192.0.2.0/24 ; R2\n', unnamed(2, "R1,R2")),
    "firehol": ("#\n# a, b\n" * 99 + "10.0.0.1\n192.0.2.0/24 # lab, east; 2\n  # end\n", {}),
    "title": ("Block list\n\n192.0.2.0/24,A # lab\n", unnamed(2, "A")),
    "one column": ("Exported\nIP address\n192.0.2.0/24 # lab\n", {}),
    "hash in text": ("net,room\n192.0.2.0/24,Room # 5\n", {"room": "Room # 5"}),
    "nginx": ("deny 192.0.2.0/24;\n", unnamed(1, "deny")),
    "registry": (
        "2.3|arin|1|3|19700101|20240101|-0500\narin|*|ipv4|*|2|summary\narin|ZZ|asn|64500|1|20100101|assigned|h\n"
        "arin|ZZ|ipv4|192.0.2.0|256|20100101|allocated|h\narin|YY|ipv6|2001:db8::|32|20100101|allocated|i\n",
        {"registry": "arin", "country": "ZZ", "date": "20100101", "status": "allocated", "holder": "h"},
    ),
    "cisco": (
        "!\nno ip prefix-list LAB\nip prefix-list LAB description not 192.0.3.0/24\n"
        "ip prefix-list LAB seq 5 deny 192.0.2.0/24 le 32\nipv6 prefix-list SIX permit 2001:db8::/32\n",
        {"list": "LAB", "action": "deny"},
    ),
    "junos": ("policy-options {\nreplace:\n prefix-list LAB {\n    192.0.2.0/24;\n }\n}\n", PERMITTED),
    "junos set": ("set policy-options prefix-list LAB 192.0.2.0/24\n", PERMITTED),
    "bird": ("LAB = [\n    10.0.0.0/8+,\n    192.0.2.0/24{24,32}\n];\n", PERMITTED),
    "mikrotik": ('/ip firewall address-list\nadd address=192.0.2.0/24 comment="no 192.0.3.0" list=LAB\n', PERMITTED),
    "aws": (json.dumps(AWS, indent=2), {"region": "r1", "service": "ALL,EC2"}),
    "azure": (json.dumps(AZURE), {"id": "7", "name": "Sql"}),
    "github": ('{"web": ["192.0.2.0/24"], "git": ["192.0.2.0/24"], "keys": ["x"]}', {"list": "web,git"}),
    "json lines": ('{"cidr":"192.0.2.0/24","id":"a \\"b\\""}\n{"type":"metadata"}\n', {"id": 'a "b"'}),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(gale, table, layout):
    content, fields = LAYOUTS[layout]
    keys = "192.0.1.255", "192.0.2.0", "192.0.2.255", "::ffff:192.0.2.7", "192.0.3.0"
    assert added(gale, table(content), *keys) == [None, fields, fields, fields, None]


@pytest.mark.parametrize(
    "content",
    [
        "ip,gateway\n192.0.2.5,192.0.2.254\n",
        "inside,outside\n192.0.2.5,203.0.113.5\n192.0.2.9,203.0.113.9\n",
        "prefix,backup\n10.0.0.0/8,10.0.0.1\n192.0.2.5,192.0.2.9\n",
        "ip,netmask\n192.0.2.5,255.255.255.0\n",
        "192.0.2.5\t9\n192.0.2.8\t30\n192.0.2.77\t3\n",
    ],
)
def test_a_host_with_a_second_column_is_no_range(gale, table, content):
    host, beside = added(gale, table(content), "192.0.2.5", "192.0.2.6")
    assert len(host) == 1 and beside is None


@pytest.mark.parametrize(
    "content, advice, options, expected",
    [
        ("a,b\n192.0.2.5,192.0.2.9\n", "layout: range", {"layout": "range"}, {}),
        ("a,b\n192.0.2.6,192.0.2.9\n", "layout: prefix", {"layout": "prefix"}, {"b": "192.0.2.9"}),
        ("ip,vlan\n192.0.2.0,24\n", "layout: mask", {"layout": "mask"}, {}),
        ("192.0.2.0,256\n", "layout: count", {"layout": "count"}, {}),
        ("3221225990\n3221225999\n", "layout: prefix", {"layout": "prefix"}, {}),
        ("n,s\n192.0.2.0/24,A\n192.0.2.0/24,B\n", "repeats: first", {"repeats": "first"}, {"s": "A"}),
        ("n,s\n192.0.2.0/24,A\n192.0.2.0/24,B\n", "last", {"repeats": "last"}, {"s": "B"}),
        ("n,s\n192.0.2.0/24,A\n192.0.2.0-192.0.2.255,B\n", "join", {"repeats": "join"}, {"s": "A,B"}),
        ("A:192.0.2.0-192.0.2.9\nB:10.0.0.0-10.0.0.1\n", "separator", {"separator": ":"}, unnamed(1, "A")),
    ],
)
def test_an_ambiguous_table_names_the_option_that_settles_it(gale, table, content, advice, options, expected):
    assert advice in gale("check", table(content), status=2).stderr
    assert added(gale, table(content, **options), "192.0.2.6") == [expected]


@pytest.mark.parametrize(
    "content, message",
    [
        ("start,end\n10.0.0.0,10.0.0.9\n10.0.1.9,10.0.1.0\n", "t:3: column 2: expected a range that does not end"),
        ("start,end\n10.0.0.0,10.0.0.9\n10.0.1.0,::1\n", "t:3: column 2: expected a range whose ends are both"),
        ("10.0.0.300/24,A\n10.0.1.0/24,B\n", "t:1: column 1: expected an address"),
        ("10.0.0.0/255.0.255.0\n", "t:1: column 1: expected a mask whose bits are contiguous"),
        ("10.0.0.0/8\n010.1.0.0/16\n", "t:2: column 1: expected an address"),
        ("arin|ZZ|ipv4|255.255.255.0|257|20100101|allocated\n", "t:1: expected a range that ends within"),
        ('{\n"a": ["10.0.0.0/8",\n}', "t:3: broken JSON"),
        (gzip.compress(b"10.0.0.0/8\n" * 9)[:-9], "gzip data is broken or cut short"),
        ("10.0.0/24\n10.0.1.0/24\n", "t:1: column 1: expected an address"),
        ("a,10.0.0.O/24\nb,10.0.1.0/24\n", "t:1: column 2: expected an address"),
        ("2001:db8::g/64,a\n10.0.1.0/24,b\n", "t:1: column 1: expected an address"),
        ("name,net,router\nA,,10.0.0.1\nB,10.0.1.0/24,10.0.0.5\n", "set column: net or column: router"),
        ("10.0.0.0/24,10.0.1.0/24\n", "t:1: several prefixes"),
        ("10.0.0.0/24 10.0.1.0/24 192.0.2.0/24\n", "t:1: several prefixes"),
        (gzip.compress(tarfile.TarInfo("a.mmdb").tobuf()), "unpack it with tar"),
    ],
    ids=range(15),
)
def test_a_bad_row_is_refused_with_its_line(gale, table, content, message):
    assert message in gale("check", table(content), status=2).stderr


def test_options_name_the_columns(gale, table):
    options = {"columns": ["net", "as", "size"], "layout": "count", "second_column": "size", "comment": "%"}
    path = table("192.0.2.0,AS7,3%x\n", field_prefix="k_", types={"k_as": "u32"}, **options)
    assert added(gale, path, "192.0.2.2", "192.0.2.3") == [{"k_as": 7}, None]


def test_the_narrowest_range_wins_and_then_the_first(gale, table):
    chance = random.Random(1)
    ranges = {(start := chance.randrange(2000), start + chance.choice([0, 3, 3, 40, 300])): 0 for _ in range(400)}
    for base in (0, 2**32 - 2300, 2**128 - 2300):
        address = ipaddress.IPv6Address if base > 2**32 else ipaddress.IPv4Address
        content = "".join(f"{address(base + a)}-{address(base + b)},{n}\n" for n, (a, b) in enumerate(ranges, 1))
        rows = look_up(gale, table(content, types={"column_2": "u32"}), [str(address(base + i)) for i in range(2300)])
        assert [row["column_2"] for row in rows] == [
            min(((b - a, n) for n, (a, b) in enumerate(ranges, 1) if a <= i <= b), default=(0, 0))[1] for i in range(2300)
        ]


@pytest.mark.parametrize(
    "cells, kind, decimal, expected",
    [
        (["1,5", "", "1,250", "1.234,5"], "double", "auto", [1.5, 0, 1.25, 1234.5]),
        (["1.250", "1,234.5", "1e3"], "double", "auto", [1.25, 1234.5, 1000]),
        (["1,250"], "double", "auto", "set decimal"),
        (["1.250", "1,5"], "double", "auto", "set decimal"),
        (["1,250", "12.000"], "u32", "point", [1250, 12]),
        (["1.250", "12,00", "1.000.000"], "u32", "comma", [1250, 12, 10**6]),
        (["1.25"], "double", "comma", "t:2: column 2: expected a number"),
        (["#N/A"], "u32", "auto", 'found "#N/A"'),
        (["1,5"], "u32", "auto", "t:2: column 2: expected an integer"),
        (["45244.5"], "time", "auto", "t:2: column 2: expected a plausible time"),
    ],
)
def test_numbers(gale, table, cells, kind, decimal, expected):
    content = "key;v\n" + "".join(f"{i};{cell}\n" for i, cell in enumerate(cells))
    path = table(content, "u8", types={"v": kind}, decimal=decimal)
    if isinstance(expected, str):
        assert expected in gale("check", path, status=2).stderr
    else:
        assert [row["v"] for row in look_up(gale, path, range(len(cells)))] == expected


@pytest.mark.parametrize(
    "content, kind, options",
    [
        ("name,port\nweb,80\n", "u16", {}),
        ("name,K\nweb,80\n", "text", {}),
        ("80,web\n22,ssh\n", "u16", {"add": {"name": "column_2"}}),
        ("80,web\n22,ssh\n", "text", {"columns": ["port", "name"]}),
    ],
)
def test_exact_keys_in_any_column_and_without_a_header(gale, table, content, kind, options):
    assert added(gale, table(content, kind, **options), "80") == [{"name": "web"}]


def test_a_table_without_rows_or_matches_gets_a_warning(gale, table):
    for content in ("prefix,name\n", "# nothing is blocked today\n"):
        assert "t has no rows" in gale("check", table(content)).stderr
    path = table("router,host\n10.0.0.1,192.0.2.1\n")
    assert 'keys are in "router"' in gale("run", path, input=lines([{"k": "192.0.2.1"}])).stderr
    assert gale("run", path, input=lines([{"k": "192.0.2.1"}, {"k": "10.0.0.1"}])).stderr == ""


@pytest.mark.parametrize(
    "content, warning",
    [
        ("gateway,subnet\n10.0.0.1,10.0.0.0/24\n", "set column: subnet or column: gateway"),
        ("name,net\n# old,10.0.2.0/24\n#1 Hosting,10.0.0.0/24\nb,10.0.1.0/24\n", "t:3: this line is skipped"),
    ],
)
def test_a_doubtful_table_gets_a_warning(gale, table, content, warning):
    assert warning in gale("check", table(content)).stderr


def test_a_compressed_database_gets_advice(gale, table, tmp_path):
    (tmp_path / "a.mmdb.gz").write_bytes(gzip.compress(b"\0\0\1"))
    assert "gunzip" in gale("check", table(None, file="a.mmdb.gz"), status=2).stderr


def test_columns_may_be_named_as_marks_are(gale, tmp_path):
    (tmp_path / "t").write_text("net,late,behind\n10.0.0.0/8,a,b\n")
    lookup = {"type": "lookup", "file": "t", "key": "k"}
    count = {"type": "aggregate", "window": "1s", "by": "k", "compute": {"n": "count"}}
    for bolts in ([lookup], [count, lookup]):
        path = chain(gale, {"k": "ip", "t": "time"}, *bolts, time="t")
        [row] = gale.rows("run", path, input=lines([{"k": "10.0.0.1", "t": 1}]))
        assert (row["late"], row["behind"]) == ("a", "b")


def test_a_long_utf16_table_is_read_across_buffers(gale, table):
    content = "net,name\r\n" + "".join(f'10.0.{i // 256}.{i % 256},"😀\r\n{i}"\r\n' for i in range(3000))
    assert added(gale, table(content.encode("utf-16")), "10.0.11.183") == [{"name": "😀\r\n2999"}]
    assert "t:6002:" in gale("check", table((content + "x,y").encode("utf-16")), status=2).stderr


def test_mapped_addresses_in_expressions(gale):
    compute = {"lab": "a in 192.0.2.0/24", "net": "prefix(a, 24, 64)", "plain": "unmap(a)"}
    path = chain(gale, {"a": "ip"}, {"type": "project", "compute": compute, "keep": list(compute)})
    assert gale.rows("run", path, input=lines([{"a": "::ffff:192.0.2.1"}, {"a": "::192.0.2.1"}])) == [
        {"lab": True, "net": "192.0.2.0", "plain": "192.0.2.1"},
        {"lab": False, "net": "::", "plain": "::c000:201"},
    ]


def peak(gale, path, memory, **options):
    """Runs a topology, and returns its process and the most megabytes that it had."""
    process = gale.start("run", path, "--memory", memory, **options)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    return process, usage.ru_maxrss / 1024


@pytest.mark.parametrize("shape", ["rows", "line", "quote", "json"])
def test_a_table_stays_within_the_budget_while_it_loads(gale, table, tmp_path, shape):
    with gzip.open(tmp_path / "t", "wb", compresslevel=1) as out:
        out.write({"quote": b'net,name\n10.0.0.0/8,"', "json": b"[{},"}.get(shape, b"net,name\n"))
        for i in range(3000):
            if shape == "rows":
                out.write(b"".join(b"2001:%x:%x::/48,a\n" % (i, j) for j in range(100)))
            else:
                out.write(b"{}," * 2000 if shape == "json" else b"x" * 50_000 + b"\n" * (shape == "quote"))
    _, usual = peak(gale, chain(gale, {"k": "ip"}), "16M")
    process, most = peak(gale, table(None), "16M")
    assert process.returncode == 2 and "raise --memory" in process.errors
    assert most < usual + 24 or b"__asan_init" in gale.path.read_bytes()


def test_joined_text_stays_within_the_budget(gale, tmp_path):
    (tmp_path / "in").write_text(json.dumps({"s": "x" * 200_000}) + "\n")

    def run(*bolts):
        with open(tmp_path / "in") as stdin:
            return peak(gale, chain(gale, {"s": "text"}, *bolts), "32M", stdin=stdin)[0]

    # The partial results add up to 250 MB, but only two are needed at a time.
    assert run({"type": "project", "keep": "n", "compute": {"n": f"length(s{' + s' * 49})"}}).rows == [{"n": 10**7}]
    doubled = [{"type": "project", "compute": {"s": "s + s"}}] * 12
    for bolts in (doubled, [{"type": "filter", "where": f"length(s{' + s' * 400}) < 9"}]):
        process = run(*bolts)
        assert (process.returncode, process.output) == (1, "") and "raise --memory" in process.errors


def test_a_failed_reload_fails_the_command(gale, table, tmp_path):
    process = gale.start("run", table("net,owner\n10.0.0.0/8,old\n"), "--memory=8M", stdin=subprocess.PIPE)

    def owner():
        before = len(process.rows)
        process.feed(lines([{"k": "10.0.0.1"}]))
        return wait_until(lambda: process.rows[before:])[0]["owner"]

    assert owner() == "old"
    for content, cause in (("nonsense,x\n", "t:2: column 1"), ("x" * 9_000_000, "beside the old table")):
        (tmp_path / "t").write_text("net,owner\n" + content)
        assert cause in gale("reload", "test", status=1).stderr
        assert owner() == "old"
    # Each of these takes most of the budget while it loads, so none may leave any behind.
    for name in "abcde":
        (tmp_path / "t").write_text(f"net,owner,note\n10.0.0.0/8,{name},{'x' * 1_000_000}\n")
        gale("reload", "test")
        assert owner() == name
    process.finish()


def operator(number):
    return {"autonomous_system_number": number, "autonomous_system_organization": f"Org {number}"}


CITY = {
    "city": {"names": {"de": "Köln", "en": "Cologne"}},
    "country": {"iso_code": "DE"},
    "subdivisions": [{"names": {"en": "NRW"}}],
    "location": {"latitude": 50.9, "radius": (5, b"\1\0")},
}


@pytest.mark.parametrize("version", [4, 6])
def test_a_database_gives_what_mmdblookup_does(gale, table, tmp_path, version):
    chance = random.Random(version)
    networks = [f"10.{chance.randrange(4)}.{chance.randrange(256)}.0/{n}" for n in sorted([15, 20, 23, 24, 25] * 9)]
    networks = [str(ipaddress.ip_network(text, strict=False)) for text in networks] + ["255.255.255.255/32"]
    keys = [str(net[chance.randrange(net.num_addresses)]) for net in map(ipaddress.ip_network, networks)] + ["11.0.0.0"]
    if version == 6:
        networks += ["2001:db8::/32", "2001:db8:1::/48", "ffff::/16"]
        keys += ["2001:db8::1", "2001:db8:1::", "2001:db9::", "ffff::1", "::ffff:" + keys[0]]
    path = write_mmdb(tmp_path / "t", [(text, operator(chance.randrange(1, 9))) for text in networks], version)

    def expected(key):
        found = subprocess.run(["mmdblookup", "-f", path, "-i", key, "autonomous_system_number"], capture_output=True)
        return None if found.returncode else {"asn": (n := int(found.stdout.split()[0])), "org": f"Org {n}"}

    assert added(gale, table(None), *keys) == [expected(key) for key in keys]


def test_a_database_has_default_columns_and_any_path(gale, table, tmp_path):
    others = {"isp": "A", "proxy": True, "low": (8, struct.pack("!i", -5)), "share": (15, struct.pack("!f", 1.1))}
    write_mmdb(tmp_path / "t", [("10.0.0.0/8", {"country": {"iso_code": "FR"}, "share": float("inf")}), ("192.0.2.0/24", CITY | others)])
    assert added(gale, table(None), "192.0.2.1") == [
        {"country": "DE", "region": "NRW", "city": "Cologne", "latitude": 50.9}
        | {"isp": "A", "proxy": True, "low": -5, "share": 1.1}
    ]
    add = {"c": "country", "name": "city.names.de", "r": "location.radius", "t": "location.radius"}
    assert added(gale, table(None, add=add, types={"t": "text"}, defaults={"name": "?"}), "192.0.2.1", "10.0.0.1") == [
        {"c": "DE", "name": "Köln", "r": 256, "t": "256"},
        {"c": "FR", "name": "?", "r": 0, "t": ""},
    ]
    assert 'did you mean "city"' in gale("check", table(None, add={"c": "citty"}), status=2).stderr
    assert "needs a key that is an address" in gale("check", table(None, "text"), status=2).stderr
    content = (tmp_path / "t").read_bytes()
    assert "corrupt" in gale("check", table(bytes(8) + content[8:]), status=2).stderr


def test_flows_looks_addresses_up(gale, tmp_path):
    packets = [(0, frame(src=src, dst="192.0.2.1")) for src in ("10.0.0.1", "10.9.9.9", "11.0.0.1")]
    capture = write_pcap(tmp_path / "in.pcap", packets)
    write_mmdb(tmp_path / "asn.mmdb", [("10.0.0.0/8", operator(64500))])
    (tmp_path / "c.csv").write_text("prefix,Customer\n192.0.2.0/24,A\n192.0.2.0/24,B\n")
    command = ["flows", capture, "--lookup", "src=asn.mmdb", "--lookup", "dst=c.csv", "--by", "src_asn,dst_customer"]
    assert "--lookup-option" in gale(*command, cwd=tmp_path, status=2).stderr
    command += ["--lookup-option", "dst.repeats=last", "--sort", "packets"]
    rows = gale.rows(*command, cwd=tmp_path)
    assert [(row["src_asn"], row["dst_customer"], row["packets"]) for row in rows] == [(64500, "B", 2), (0, "B", 1)]
    assert gale.rows("run", gale.topology(gale(*command, "--print-topology", cwd=tmp_path).stdout), cwd="/") == rows
    (tmp_path / "l.txt").write_text("10.0.0.0/16 7\n")
    more = ["--lookup=src=l.txt", "--lookup-option=src.columns=net,vlan", "--by=src_vlan,src_org"]
    rows = gale.rows("flows", capture, "--lookup=src=asn.mmdb", *more, cwd=tmp_path)
    assert sorted((row["src_vlan"], row["src_org"]) for row in rows) == [("", ""), ("", "Org 64500"), ("7", "Org 64500")]
    typed = ["--lookup=src=l.txt", "--lookup-option=src.types.column_2=u8", "--by=src_column_2"]
    assert sorted(row["src_column_2"] for row in gale.rows("flows", capture, *typed, cwd=tmp_path)) == [0, 7]


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["--lookup=t.csv"], "expected FIELD=FILE"),
        (["--lookup=src=t.csv", "--lookup-option=dst.repeats=last"], "FIELD of a --lookup"),
        (["--lookup=src=t.csv", "--by=src_sit"], 'did you mean "src_site"'),
        (["--lookup=srx=t.csv"], 'did you mean "src"'),
        (["--lookup=src=none.csv"], "none.csv: No such file"),
    ],
)
def test_flows_refuses_a_bad_lookup(gale, tmp_path, arguments, message):
    (tmp_path / "t.csv").write_text("prefix,site\n10.0.0.0/8,A\n")
    assert message in gale("flows", "-", *arguments, cwd=tmp_path, status=2).stderr


def test_libmaxminddb_is_loaded_only_for_a_database(gale, table, tmp_path):
    environment = os.environ | {"LD_DEBUG": "files"}
    assert "libmaxminddb" not in gale("check", table("10.0.0.0/8\n"), env=environment).stderr
    write_mmdb(tmp_path / "t", [("10.0.0.0/8", operator(1))])
    assert "libmaxminddb" in gale("check", table(None), env=environment).stderr
