# SPDX-License-Identifier: BSD-3-Clause
"""lines, split and parse."""

import collections
import gzip
import json
import random
import subprocess

import pytest
from chains import COUNT_WORDS, SPLIT, chain, lines, parse, printer
from support import frame, write_pcap


def texts(rows):
    return [row["text"] for row in rows]


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """Several pieces, with line ends on and around their borders, and a line that spans two."""
    generator = random.Random(1)
    content = b""
    for border, slack in enumerate([-1, 0, 1], start=1):
        content += b"".join(b"%x\n" % generator.getrandbits(900) for _ in range(4000))
        content += b"x" * (border * 2**20 + slack - len(content) - 1) + b"\n"
    content += b"y" * 2_500_000 + b"\r\nlast"
    path = tmp_path_factory.mktemp("text") / "large.txt"
    path.write_bytes(content)
    return path, content.decode().splitlines()


def test_lines_keep_their_order(gale, large):
    path, expected = large
    assert texts(gale.rows("run", chain(gale, lines([path, path]), printer()))) == expected * 2


def test_lines_in_parallel_are_each_read_once(gale, large):
    path, expected = large
    topology = chain(gale, lines(path, loop=2, parallelism=3), printer(ordered=False))
    assert sorted(texts(gale.rows("run", topology))) == sorted(expected * 2)


def test_standard_input(gale, large):
    path, expected = large
    topology = chain(gale, lines(), printer())
    assert texts(gale.rows("run", topology, input=path.read_bytes())) == expected


@pytest.mark.parametrize(
    "content, expected",
    [
        (b"", []),
        (b"\xef\xbb\xbf", []),
        (b"\xef\xbb\xbfa\r\n\r\nb\r\n", ["a", "", "b"]),
        (b"nul\0 \xff\n", ["nul\0 \ufffd"]),
    ],
)
def test_files_as_editors_save_them(gale, tmp_path, content, expected):
    (tmp_path / "in").write_bytes(content)
    assert texts(gale.rows("run", chain(gale, lines(tmp_path / "in"), printer()))) == expected


@pytest.mark.parametrize(
    "content, message",
    [
        (None, "No such file"),
        ("a b\n".encode("utf-16"), "UTF-16"),
        (gzip.compress(b"a b\n", mtime=0), "zcat"),
        (b"short\n" + b"x" * 101 + b"\n", "the line at byte 6 is longer than max_line"),
    ],
    ids=["missing", "utf-16", "gzip", "long"],
)
def test_unreadable_input_is_named(gale, tmp_path, content, message):
    path = tmp_path / "in"
    if content:
        path.write_bytes(content)
    errors = gale("run", chain(gale, lines(path, max_line=100), printer()), status=1).stderr
    assert str(path) in errors and message in errors


def test_split_agrees_with_python(gale, each_simd_level):
    generator = random.Random(2)
    content = b""
    for _ in range(1500):
        for _ in range(generator.randrange(12)):
            size = generator.choice([0, 1, 2, 5, 15, 16, 17, 31, 63, 64, 65, 128, 200] * 20 + [2047, 2048, 5000])
            content += generator.choice([b"a", b"\x08", b"\x0e", "é".encode()]) * size
            content += generator.choice([b" ", b" ", b"\t", b"\v", b"\f", b"\r", b" " * 64, b""])
        content += b"\n"
    content += b"a " * 3000 + b"z" * 2048
    rows = gale.rows("run", chain(gale, lines(), SPLIT, printer()), input=content)
    assert [row["word"].encode() for row in rows] == content.split()


def test_word_count(gale, root, tmp_path, each_simd_level):
    generator = random.Random(3)
    words = [f"w{int(generator.paretovariate(0.4))}" for _ in range(600_000)]
    path = tmp_path / "words"
    path.write_text("\n".join(" ".join(words[i : i + 7]) for i in range(0, len(words), 7)))
    topology = root / "apps" / "topologies" / "wordcount.yaml"
    rows = gale.rows("run", topology, "--set", f"input={path}", "--set", "loop=2")
    assert sorted((row["word"], row["count"]) for row in rows) == sorted(
        collections.Counter(words * 2).items()
    )


def test_one_line_of_many_words(gale):
    topology = chain(gale, lines(), SPLIT, COUNT_WORDS, printer())
    assert gale.rows("run", topology, input="to " * 10**6) == [{"word": "to", "count": 10**6}]


def test_split_keeps_fields(gale):
    topology = chain(
        gale,
        lines(),
        parse({"id": "u8", "body": "text"}),
        SPLIT | {"field": "body", "keep": ["id"]},
        printer(),
    )
    rows = gale.rows("run", topology, input='{"id": 7, "body": "a\\nb"}')
    assert rows == [{"word": "a", "id": 7}, {"word": "b", "id": 7}]


def test_json_fields(gale):
    fields = {"n": "u64", "at": "time", "who": "text", "ip": "ip", "ok": "bool", "tags": "text"}
    topology = chain(
        gale, lines(), parse(fields, keys={"who": "user.name"}, defaults={"ok": "no"}), printer()
    )
    line = (
        r'{"skip": [{"n": NaN}], "n": 18446744073709551615, "at": 1700000000.123456789, "ok": null,'
        r' "user": {"name": "\u00e9\ud83d\ude00\"", "n": 2}, "ip": "2001:DB8::0:1", "tags": [1, 2]}'
    )
    assert gale.rows("run", topology, input=f"\n{line}\n") == [
        {
            "n": 2**64 - 1,
            "at": "2023-11-14T22:13:20.123456789Z",
            "who": 'é😀"',
            "ip": "2001:db8::1",
            "ok": False,
            "tags": "[1, 2]",
        }
    ]


@pytest.mark.parametrize(
    "line, message",
    [
        ('{"n": 256}', 'n should be an integer from 0 to 255, not "256"'),
        ('{"m": 1}', "n is missing"),
        ('{"n": 1}\r{"n": 1}', "one JSON object a line"),
        ('{"n": 1,}', "not a JSON object (at byte 9)"),
        ('{"n": 1, "m": ' + "[" * 100_000, "nested more than 128 deep"),
    ],
    ids=["range", "missing", "two", "syntax", "deep"],
)
def test_a_bad_line_fails_the_run_but_loses_no_other(gale, line, message):
    topology = chain(gale, lines(), parse({"n": "u8"}), printer())
    result = gale("run", topology, input=f'{{"n": 1}}\n{line}\n{{"n": 2}}\n', status=1)
    assert message in result.stderr
    assert result.stdout == '{"n":1}\n{"n":2}\n'


def test_bad_lines_can_be_skipped_or_read(gale):
    content = '{"n": 1}\nnoise\n'
    result = gale("run", chain(gale, lines(), parse({"n": "u8"}, unparsed="skip"), printer()), input=content)
    assert (result.stdout, "noise" in result.stderr) == ('{"n":1}\n', False)
    source = [{"component": "parse", "stream": "unparsed"}]
    topology = chain(gale, lines(), parse({"n": "u8"}), printer(**{"from": source}))
    assert gale.rows("run", topology, input=content) == [
        {"text": "noise", "error": "not a JSON object (at byte 1)"}
    ]


def test_pattern_on_an_access_log(gale):
    pattern = r'^(?<ip>\S+) \S+ \S+ \[(?<at>[^]]+)\] "\w+ (?<path>\S+)[^"]*" \d+ (?:(?<size>\d+)|-)'
    fields = {"ip": "ip", "at": "time", "path": "text", "size": "u32"}
    topology = chain(gale, lines(), parse(fields, pattern=pattern, defaults={"size": 0}), printer())
    line = '192.0.2.1 - - [10/Oct/2000:13:55:36 -0700] "GET /é HTTP/1.1" 304 -'
    assert gale.rows("run", topology, input=line) == [
        {"ip": "192.0.2.1", "at": "2000-10-10T20:55:36.000000000Z", "path": "/é", "size": 0}
    ]
    assert gale.rows("run", topology, input=line.encode("latin-1"))[0]["path"] == "/\ufffd"


def test_a_runaway_pattern_is_cut_short(gale):
    topology = chain(gale, lines(), parse({"a": "text"}, pattern="^(?<a>(a|aa)+)+$"), printer())
    assert "backtracks" in gale("run", topology, input="a" * 200 + "b", status=1).stderr


@pytest.mark.parametrize(
    "options, message",
    [
        ({"fields": {"n": "int"}}, '"int" is no kind'),
        ({"pattern": "(?<m>.)"}, "(?<n>...)"),
        ({"pattern": "(?<n>"}, "missing closing parenthesis"),
        ({"defaults": {"n": "x"}}, "expected an integer"),
        ({"time": "n"}, "must be of kind time"),
    ],
)
def test_bad_parse_options(gale, options, message):
    topology = chain(gale, lines(), parse({"n": "u8"}) | options, printer())
    assert message in gale("check", topology, status=2).stderr


def test_parsed_time_closes_windows_as_lines_arrive(gale, wait_until):
    count = {"type": "aggregate", "window": "10s", "compute": {"n": "count"}}
    topology = chain(gale, lines(), parse({"at": "time"}, time="at"), count, printer())
    process = gale.start("run", topology, stdin=subprocess.PIPE)
    process.feed("".join(json.dumps({"at": at}) + "\n" for at in [1, 5000, 2, 3, 12, 13]))
    assert wait_until(lambda: process.rows) == [{"window": "1970-01-01T00:00:00.000000000Z", "n": 3}]
    assert [row["n"] for row in process.finish().rows] == [3, 2, 1]


def test_a_field_of_bytes_is_matched_as_bytes(gale, tmp_path):
    payloads = ["é".encode() + b"name", b"\xff\xfename", b"abname"]
    path = write_pcap(tmp_path / "in.pcap", [(0, frame(payload=payload)) for payload in payloads])
    names = parse({"n": "text"}, field="payload", pattern="(?s)^..(?<n>.+)")
    rows = gale.rows("run", chain(gale, {"type": "packets", "input": path}, names, printer()))
    assert [row["n"] for row in rows] == ["name"] * 3
