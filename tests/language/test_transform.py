# SPDX-License-Identifier: BSD-3-Clause
"""filter, project, lookup and alert, fed with JSON lines."""

import ipaddress
import json
import random
import signal
import subprocess
from datetime import datetime

import pytest

from support import wait_until


def chain(gale, fields, *bolts, **parse):
    """A topology from standard input through the bolts, in turn, to standard output."""
    steps = [{"type": "parse", "fields": fields, **parse}, *bolts, {"type": "print"}]
    named = {f"b{i + 1}": {"from": f"b{i}"} | step for i, step in enumerate(steps)}
    return gale.topology({"spouts": {"b0": {"type": "lines", "input": "-"}}, "bolts": named})


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def test_filter_and_project_keep_order_over_many_batches(gale):
    rows = [{"n": n, "s": "x" * (n % 40)} for n in range(5000)]
    path = chain(
        gale,
        {"n": "u32", "s": "text"},
        {"type": "filter", "where": "n % 3 != 0"},
        {"type": "project", "compute": {"n": "n - 10", "size": "length(s) + n"}},
        {"type": "project", "keep": ["half", "s", "n"], "compute": {"z": "size", "half": "n / 2"}},
    )
    got = gale.rows("run", path, input=lines(rows))
    assert list(got[0]) == ["half", "s", "n", "z"]
    assert got == [
        {"half": (r["n"] - 10) / 2, "s": r["s"], "n": r["n"] - 10, "z": len(r["s"]) + r["n"]}
        for r in rows
        if r["n"] % 3
    ]


def test_the_rejected_stream(gale):
    rejected = {"type": "project", "keep": "n", "from": {"component": "b2", "stream": "rejected"}}
    path = chain(gale, {"n": "u8"}, {"type": "filter", "where": "n in 2..3"}, rejected)
    assert gale.rows("run", path, input=lines({"n": n} for n in range(5))) == [{"n": n} for n in (0, 1, 4)]


@pytest.fixture
def lookup(gale, tmp_path):
    """lookup(file content, kind of the key `k`, options) is a topology; the file is beside it."""

    def make(content, kind="ip", **options):
        (tmp_path / "t.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return chain(gale, {"k": kind}, {"type": "lookup", "file": "t.csv", "key": "k", **options})

    return make


def look_up(gale, path, keys):
    return gale.rows("run", path, input=lines({"k": key} for key in keys))


CLEAN = 'prefix,customer name,asn\n10.0.0.0/8,"Müller, Söhne",1\n10.1.0.0/16,B,2\n2001:db8::/32,C,3\n'
SAVED = {
    "clean": CLEAN,
    "windows": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "mac": CLEAN.replace("\n", "\r").rstrip(),
    "unicode-text": CLEAN.replace(",", "\t").replace("\t ", ", ").encode("utf-16"),
    "semicolons": CLEAN.replace(",", ";").replace("; ", ", ").replace('"', ""),
    "sep": "sep=|\n" + CLEAN.replace(",", "|").replace("| ", ", "),
    "title": "Customers,,\n,,\n# exported\n" + CLEAN.replace("\n", ",,\n\n").replace("prefix,c", " Prefix\xa0, C"),
    "repeated": CLEAN + "10.1.0.0/16,B,2\n",
}


@pytest.mark.parametrize("form", SAVED)
def test_lookup_reads_files_as_spreadsheets_save_them(gale, lookup, form):
    path = lookup(SAVED[form], types={"asn": "u32"}, defaults={"customer_name": "?"})
    rows = look_up(gale, path, ["10.2.0.1", "10.1.2.3", "2001:db8::1", "11.0.0.1"])
    assert [(row["customer_name"], row["asn"]) for row in rows] == [("Müller, Söhne", 1), ("B", 2), ("C", 3), ("?", 0)]


@pytest.mark.parametrize(
    "content, message",
    [
        (CLEAN + "10.9.0.1/16,D,4\n", "t.csv:5: column 1: expected a prefix with no address bits"),
        (CLEAN + "10.9.0.0/16,D,four\n", "t.csv:5: column 3: expected an integer"),
        (CLEAN + "10.1.0.0/16,D,2\n", "t.csv:5: line 3 has the same key"),
        (CLEAN + "10.9.0.0/16,D, Inc.,4\n", "t.csv:5: expected 3 cells"),
        (CLEAN + "10.9.0.0/16,D", "t.csv:5: expected 3 cells"),
        (CLEAN + '10.9.0.0/16,"D,4\n\n', "t.csv:5: this row's quote is never closed"),
        (CLEAN.encode("cp1252"), "t.csv:2: not UTF-8"),
        (CLEAN.split("\n", 1)[1], "t.csv:1: expected a header"),
        (CLEAN.replace("asn", "asns"), 'did you mean "asns"?'),
        ("", "t.csv: the file is empty"),
    ],
    ids=range(10),
)
def test_lookup_refuses_a_bad_file_with_its_line(gale, lookup, content, message):
    path = lookup(content, add={"who": "Customer Name", "asn": "asn"}, types={"asn": "u32"})
    assert message in gale("check", path, status=2).stderr


def test_lookup_of_a_bare_list(gale, lookup):
    path = lookup("# blocked\n10.0.0.0/8\n::1\n", found="listed")
    assert [row["listed"] for row in look_up(gale, path, ["10.0.0.0", "::2", "::1"])] == [True, False, True]


@pytest.mark.parametrize("kind, keys", [("u16", [80, 443, 22]), ("text", ["#a", "b" * 99, "c"])])
def test_lookup_matches_other_kinds_exactly(gale, lookup, kind, keys):
    content = f"key,name\n{keys[0]},one\n#\n# a \"b\", c\n{keys[1]},two\n"
    path = lookup(content, kind, column="key", miss="drop")
    assert look_up(gale, path, keys[::-1]) == [{"k": keys[1], "name": "two"}, {"k": keys[0], "name": "one"}]


@pytest.mark.parametrize("routes", [3000, pytest.param(1_000_000, marks=pytest.mark.slow)])
def test_lookup_finds_the_longest_prefix(gale, lookup, routes):
    chance = random.Random(routes)
    kinds = {32: ipaddress.IPv4Address, 128: ipaddress.IPv6Address}
    table, probes = {}, []
    while len(table) < routes:
        bits = chance.choice([32, 32, 128])
        address, length = chance.getrandbits(bits), chance.choice([8, 16, 19, 22, 24, 24, 32, bits // 2, bits])
        table[bits, length, address >> bits - length] = len(table) + 1
        probes.append((bits, address ^ 1 << chance.randrange(bits)))
    probes = chance.sample(probes, 3000)
    text = "".join(f"{kinds[bits](top << bits - length)}/{length},{n}\n" for (bits, length, top), n in table.items())
    rows = look_up(gale, lookup("net,n\n" + text, types={"n": "u32"}), [str(kinds[bits](a)) for bits, a in probes])
    assert [row["n"] for row in rows] == [
        next(filter(None, (table.get((bits, n, address >> bits - n)) for n in range(bits, 0, -1))), 0)
        for bits, address in probes
    ]


def test_lookup_reloads_and_a_bad_file_keeps_the_old_table(gale, lookup, tmp_path):
    process = gale.start("run", lookup("net,owner\n10.0.0.0/8,old\n"), stdin=subprocess.PIPE)

    def owner():
        before = len(process.rows)
        process.feed(lines([{"k": "10.0.0.1"}]))
        return wait_until(lambda: process.rows[before:])[0]["owner"]

    assert owner() == "old"
    (tmp_path / "t.csv").write_text("owner;net\nnew;10.0.0.0/9\n")
    process.send_signal(signal.SIGHUP)
    wait_until(lambda: owner() == "new")
    (tmp_path / "t.csv").write_text("net,owner\n10.0.0.0/8,newer\nnonsense,x\n")
    process.send_signal(signal.SIGHUP)
    wait_until(lambda: "t.csv:3" in process.errors)
    assert owner() == "new"
    process.finish()


def test_a_table_from_set_is_found_in_the_working_directory(gale, tmp_path):
    (tmp_path / "here").mkdir()
    for folder in (tmp_path, tmp_path / "here"):
        (folder / "t.csv").write_text(f"text,place\na,{folder.name}\n")
    path = gale.topology("""
        parameters: {table: t.csv}
        spouts: {in: {type: lines, input: "-"}}
        bolts:
          find: {type: lookup, from: in, key: text, file: "${table}"}
          out: {type: print, from: find}""")
    for arguments, place in (([], tmp_path.name), (["--set=table=t.csv"], "here")):
        assert gale.rows("run", path, *arguments, input="a\n", cwd=tmp_path / "here")[0]["place"] == place


def alerts(gale, series, windows=True, **options):
    """Each series has a digit for each second, or a blank for no row."""
    rows = [
        {"t": 1000 + t, "k": key, "v": int(digits[t])}
        for t in range(max(map(len, series.values())))
        for key, digits in series.items()
        if digits[t : t + 1].strip()
    ]
    totals = {"type": "aggregate", "by": "k", "window": "1s", "compute": {"v": "sum(v)"}}
    bolts = [totals] * windows + [{"type": "alert", "when": "v > 5", "by": "k", **options}]
    path = chain(gale, {"t": "time", "k": "text", "v": "u8"}, *bolts, time="t")

    def second(text):
        return datetime.fromisoformat(text).timestamp() - 1000

    got = gale.rows("run", path, input=lines(rows))
    return sorted((row["k"], second(row["at"]), row["state"], second(row["since"])) for row in got)


def test_alert_raises_and_clears_after_its_times(gale):
    series = {
        "blip": "99199 99 99",
        "dips": "9991199111111",
        "ends": "        999999",
        "gone": " 9999",
        "twice": "999   999",
    }
    assert alerts(gale, series, **{"for": "3s"}) == [
        ("dips", 3, "raised", 0),
        ("dips", 10, "cleared", 7),
        ("ends", 11, "raised", 8),
        ("gone", 4, "raised", 1),
        ("gone", 8, "cleared", 5),
        ("twice", 3, "raised", 0),
        ("twice", 6, "cleared", 3),
        ("twice", 9, "raised", 6),
        ("twice", 12, "cleared", 9),
    ]


def test_alert_clears_at_a_lower_threshold(gale):
    assert alerts(gale, {"a": "4944414"}, clear="v < 2") == [("a", 2, "raised", 1), ("a", 6, "cleared", 5)]


def test_alert_on_rows_without_windows(gale):
    series = {"a": "9 9 9 1   1", "b": "9     9 9 1", "clock": "1" * 12}
    options = {"for": "3s", "clear_after": "1s", "silence": "2s"}
    assert alerts(gale, series, windows=False, **options) == [("a", 4, "raised", 0), ("a", 7, "cleared", 6)]


def test_alert_goes_by_the_clock_if_rows_have_no_time(gale):
    path = chain(gale, {"v": "u8"}, {"type": "alert", "when": "v > 5", "silence": "50ms", "name": "hot"})
    process = gale.start("run", path, stdin=subprocess.PIPE)
    process.feed(lines([{"v": 9}]))
    wait_until(lambda: len(process.rows) == 2)
    assert [(row["alert"], row["raised"], row["v"]) for row in process.finish().rows] == [("hot", True, 9), ("hot", False, 9)]
