# SPDX-License-Identifier: BSD-3-Clause
"""Topology files: parameters, errors with their places, limits, and the forms editors save."""

import textwrap

import pytest

ECHO = """\
name: echo
parameters: {input: "-", word: b}
spouts:
  in: {type: lines, input: "${input}"}
bolts:
  some:
    type: filter
    from: in
    where: text in [${word|quote}]
  out: {type: print, from: some}
"""


def texts(gale, *arguments, **options):
    return [row["text"] for row in gale.rows("run", *arguments, **options)]


@pytest.mark.parametrize(
    "old, new, line, message",
    [
        ("bolts:", "bolt:", 5, 'did you mean "bolts"?'),
        ("name: echo", "timeout: soon", 1, "duration"),
        ("type: filter", "type: fliter", 7, 'did you mean "filter"?'),
        ("    type: filter\n", "", 6, 'expected a "type"'),
        ("type: filter", "type: lines", 7, 'belongs under "spouts"'),
        ("where:", "were:", 9, 'did you mean "where"?'),
        ("text in", "txet in", 9, 'did you mean "text"?'),
        ("from: some", "from: smoe", 10, 'did you mean "some"?'),
        ("from: in", "from: {component: in, groupng: all}", 8, 'did you mean "grouping"?'),
        ("from: in", "from: {component: in, grouping: shufle}", 8, 'did you mean "shuffle"?'),
        ("from: in", "from: {component: in, overflow: lose}", 8, "expected wait or drop"),
        ("from: in", "from: in\n    from: in", 9, "given twice"),
        ("from: some", "from: some, format: [json, csv]", 10, "single value, found a list"),
        ("from: some", "from: some, format: ", 10, "found nothing"),
        ('"${input}"', '"${inptu}"', 4, 'did you mean "input"?'),
        ('"${input}"', "${input}", 4, "in quotes"),
        ("from: some", "from: some, only_with: wrod", 10, 'did you mean "word"?'),
        ("from: some", 'from: some, only_with: "${word}"', 10, "name of a parameter"),
        ("type: lines", "type: lines, only_without: word", 4, "leave out every spout"),
        ('input: "-"', "input: null", 2, "--set input=VALUE"),
        ("    from: in", "\tfrom: in", 8, "not tabs"),
        ("where: text", "where: !text", 9, "quote text"),
        ("from: some}\n", "from: some}\n---\nname: two\n", 12, "second"),
    ],
)
def test_errors_have_file_line_and_cause(gale, old, new, line, message):
    path = gale.topology(ECHO.replace(old, new))
    result = gale("check", path, status=2)
    assert f"{path}:{line}:" in result.stderr and message in result.stderr
    assert result.stdout == ""


def test_run_refuses_what_check_refuses(gale, tmp_path):
    assert "No such file" in gale("run", tmp_path / "absent.yaml", status=2).stderr
    assert "empty" in gale("run", gale.topology("# nothing\n"), status=2).stderr
    path = gale.topology(ECHO)
    assert 'did you mean "word"?' in gale("run", path, "--set", "wrod=a", status=2).stderr
    assert "NAME=VALUE" in gale("run", path, "--set", "word", status=2).stderr


def test_set_values_are_data(gale, tmp_path):
    words = ['"] or true or text in ["', "${input}", "a: [b, {c}] # d", "back\\", "null", "x=y"]
    source = tmp_path / "a, b}: &c\n*d.txt"
    source.write_text("\n".join(["other", *words]) + "\n")
    sets = [f"--set=word={word}" for word in words]
    assert texts(gale, gale.topology(ECHO), "--set", f"input={source}", *sets) == words


def test_a_repeated_set_makes_a_list(gale, tmp_path):
    for name in "12":
        (tmp_path / name).write_text("a\nb\n")
    sets = ["--set=input=1", "--set=input=2"]
    assert texts(gale, gale.topology(ECHO), *sets, cwd=tmp_path) == ["b", "b"]


@pytest.mark.parametrize(
    "saved",
    [
        ECHO.replace("\n", "\r\n").encode("utf-8-sig"),
        ECHO.replace("\n", "\r\n").encode("utf-16"),
        ("---\n" + ECHO + "...\n---\n").encode(),
        textwrap.indent(ECHO, "  ").replace("\n", "  \n\n").rstrip().encode(),
    ],
    ids=["windows", "utf-16", "markers", "blanks"],
)
def test_files_as_editors_save_them(gale, tmp_path, saved):
    (tmp_path / "t.yaml").write_bytes(saved)
    assert texts(gale, tmp_path / "t.yaml", input="a\nb\n") == ["b"]


def test_anchors_merges_and_commas_in_calls(gale):
    path = gale.topology("""
        spouts: {in: {type: lines, input: "-"}}
        bolts:
          a: &model {type: project, from: in, compute: {n: min(length(text), 2), s: '"$${"'}}
          b: {from: a, <<: *model, compute: {m: if(n > 1, 7, 8)}}
          out: {type: print, from: [{component: b, grouping: global}]}
    """)
    assert gale.rows("run", path, input="abc\n") == [{"text": "abc", "n": 2, "s": "${", "m": 7}]


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(60))


@pytest.mark.parametrize(
    "text, message",
    [
        ("a: " + "[" * 100_000, "nested more than 32"),
        (LAUGHS, "aliases expanded"),
        ("a: &a [*a]", "no anchor"),
        ("#" * (5 << 20), "at most 4 MiB"),
        (ECHO.replace("word: b", "word: " + "b" * 10**6).replace("${word|quote}", "${word}" * 99), "parameters put in"),
    ],
    ids=["depth", "aliases", "cycle", "size", "parameters"],
)
def test_limits(gale, text, message):
    assert message in gale("check", gale.topology(text), status=2).stderr


def test_check_shows_the_graph_and_the_placement(gale):
    path = gale.topology(ECHO)
    shown = gale("check", path).stdout
    assert "some: filter" in shown and "out:0" in shown
    dot = gale("check", path, "--dot").stdout
    assert dot.startswith('digraph "echo"') and '"in" -> "some"' in dot


@pytest.mark.parametrize("default, options", [
    ("b", ["--set-file=word=secret"]),
    ("b", ["--set-env=word=SECRET_WORD"]),
    ("{file: secret}", []),
    ("{env: SECRET_WORD}", []),
    ("{env: ABSENT}", ["--set-file=word=secret"]),
])
def test_a_value_by_file_or_environment(gale, tmp_path, monkeypatch, default, options):
    (tmp_path / "secret").write_bytes("s3 ${x}\r\n".encode("utf-8-sig"))
    monkeypatch.setenv("SECRET_WORD", "s3 ${x}")
    path = gale.topology(ECHO.replace("word: b", f"word: {default}"))
    assert texts(gale, path, *options, input="b\ns3 ${x}\n", cwd=tmp_path if options else "/") == ["s3 ${x}"]


@pytest.mark.parametrize("default, options, message", [
    ("b", ["--set-file=word=absent"], "--set-file: cannot read absent: No such file"),
    ("b", ["--set-file=word=/dev/null"], "/dev/null is empty"),
    ("b", ["--set-env=word"], "expected NAME=VARIABLE"),
    ("{env: ABSENT}", [], ':2: parameter "word": the environment variable ABSENT is not set'),
    ("{path: x}", [], "expected {file: PATH} or {env: VARIABLE}"),
])
def test_a_value_that_cannot_be_fetched(gale, default, options, message):
    path = gale.topology(ECHO.replace("word: b", f"word: {default}"))
    assert message in gale("check", path, *options, status=2).stderr


OPTIONAL = """\
parameters: {file: [], other: [], copy: []}
spouts:
  typed: {type: lines, only_without: [file, other], input: "-"}
  stored: {type: lines, only_with: [file, other], input: ["${file}", "${other}"]}
bolts:
  out: {type: print, from: [typed, {component: stored}]}
  saved: {type: print, from: long, file: "${copy}"}
  long: {type: filter, only_with: copy, from: [typed, stored], where: length(text) > 1}
"""


def test_components_are_left_out_with_what_only_they_feed(gale, tmp_path):
    path, file, copy = gale.topology(OPTIONAL), tmp_path / "file", tmp_path / "copy"
    file.write_text("a\nbb\n")
    assert texts(gale, path, input="typed\n") == ["typed"]
    assert texts(gale, path, f"--set=other={file}", f"--set=copy={copy}", input="typed\n") == ["a", "bb"]
    assert '"bb"' in copy.read_text() and '"a"' not in copy.read_text()
