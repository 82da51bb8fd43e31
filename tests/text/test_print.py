# SPDX-License-Identifier: BSD-3-Clause
"""print: its formats, its order, and its files."""

import contextlib
import csv
import io
import json
import os
import pty
import signal
import subprocess

import pytest
from chains import COUNT_WORDS, SPLIT, chain, lines, parse, printer
from support import frame, write_pcap

START = 1_700_000_000 * 10**9
BY_PORT = {"type": "aggregate", "by": ["sport"], "window": "1s", "compute": {"bytes": "sum(bytes)"}}


def on_terminal(gale, *arguments, **options):
    screen, terminal = pty.openpty()
    gale(*arguments, stdout=terminal, **options)
    os.close(terminal)
    shown = b""
    with open(screen, "rb", buffering=0) as file, contextlib.suppress(OSError):
        while chunk := file.read(4096):
            shown += chunk
    return shown.decode().replace("\r\n", "\n")


def test_a_table_is_ranked_aligned_and_says_what_it_cut(gale):
    topology = chain(gale, lines(), SPLIT, COUNT_WORDS, printer(format="table", rows=3))
    content = "界界界 " * 12 + "b a b a " + " ".join(f"x{i}" for i in range(50))
    assert gale("run", topology, input=content).stdout == (
        "word    count\n"
        "界界界     12\n"
        "a           2\n"
        "b           2\n"
        "(top 3 of 53 rows by count; json and csv show all)\n"
    )


def test_a_table_keeps_the_order_and_size_of_top(gale):
    top = {"type": "top", "by": ["count"], "smallest": True, "n": 25}
    topology = chain(gale, lines(), SPLIT, COUNT_WORDS, top, printer(format="table"))
    table = gale("run", topology, input="".join(f"w{i} " * i for i in range(40))).stdout
    assert [line.split()[0] for line in table.splitlines()[1:]] == [f"w{i}" for i in range(1, 26)]


def test_a_terminal_gets_human_units_and_harmless_text(gale):
    fields = {"at": "time", "proto": "u8", "port": "u16", "bytes": "u64", "note": "text"}
    row = {"at": 86400.5, "proto": 6, "port": 44300, "bytes": 1234567, "note": "\x1b]0;x\x07\n"}
    topology = chain(gale, lines(), parse(fields), printer())
    assert on_terminal(gale, "run", topology, input=json.dumps(row)) == (
        "1970-01-02, UTC\n"
        "at               proto   port    bytes  note\n"
        "00:00:00.500000      6  44300  1.23 MB  \\x1b]0;x\\x07\\n\n"
    )


def test_csv_keeps_text_as_text(gale):
    notes = ["plain", 'a,"b"', "two\nlines", "", "=1+1", " @x", "-2"]
    topology = chain(gale, lines(), parse({"note": "text", "n": "i32"}), printer(format="csv"))
    content = "".join(json.dumps({"note": note, "n": -1}) + "\n" for note in notes)
    expected = notes[:4] + ["'" + note for note in notes[4:]]
    rows = list(csv.reader(io.StringIO(gale("run", topology, input=content).stdout)))
    assert rows == [["note", "n"]] + [[note, "-1"] for note in expected]
    assert gale("run", topology).stdout == "note,n\n"


def test_marks_show_only_where_true(gale, tmp_path):
    times = [0, 5, 6, 7, 0]
    capture = write_pcap(tmp_path / "in.pcap", [(START + t * 10**9, frame()) for t in times])

    def output(format):
        spout = {"type": "packets", "input": capture}
        return gale("run", chain(gale, spout, BY_PORT, printer(format=format))).stdout

    assert output("json").count("late") == output("json").count('"late":true') == 1
    assert sorted(row["mark"] for row in csv.DictReader(io.StringIO(output("csv")))) == 4 * [""] + ["late"]
    assert output("table").count("late") == 1


@pytest.mark.parametrize("format", ["json", "table"])
def test_windows_from_several_tasks_come_in_order(gale, tmp_path, format):
    packets = [(START + i * 10**7, frame(sport=i % 50)) for i in range(30_000)]
    spout = {"type": "packets", "input": write_pcap(tmp_path / "in.pcap", packets)}
    output = gale("run", chain(gale, spout, BY_PORT, printer(format=format))).stdout
    if format == "json":
        windows = [json.loads(line)["window"] for line in output.splitlines()]
        assert windows == sorted(windows) and len(windows) == 300 * 50
    else:
        captions = [line for line in output.splitlines() if line.startswith("window")]
        assert captions == sorted(set(captions))
        assert len(captions) == output.count("top 20 of 50 rows by bytes") == 300


@pytest.mark.parametrize("format", ["json", "csv", "table"])
def test_rows_appear_while_the_input_is_open(gale, wait_until, format):
    process = gale.start("run", chain(gale, lines(), printer(format=format)), stdin=subprocess.PIPE)
    for word in ["first", "second"]:
        process.feed(word + "\n")
        wait_until(lambda: word in process.output)
    assert process.stop().output.count("text") == (2 if format == "json" else 1)


def test_a_failed_write_exits_1(gale):
    with open("/dev/full", "wb") as full:
        result = gale("run", chain(gale, lines(), printer()), input="a\n", stdout=full, status=1)
    assert "No space left" in result.stderr


@pytest.fixture
def endless(tmp_path):
    (tmp_path / "in").write_text("some words\n" * 100_000)
    return lines(tmp_path / "in", loop=10**9)


def test_a_closed_pipe_exits_1(gale, endless):
    process = gale.start("run", chain(gale, endless, printer()), stdout=subprocess.PIPE)
    process.stdout.readline()
    process.stdout.close()
    assert "Broken pipe" in process.finish(1).errors


def test_a_stalled_reader_does_not_prevent_exit(gale, endless):
    topology = chain(gale, endless, printer(ordered=False))
    process = gale.start("run", topology, stdout=subprocess.PIPE)
    process.stdout.readline()
    process.send_signal(signal.SIGINT)
    process.stop(1)


def test_a_file_is_replaced_unless_appending_or_failing_to_start(gale, tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("old")
    gale("run", chain(gale, lines(tmp_path / "missing"), printer(file=path)), status=1)
    assert path.read_text() == "old"
    gale("run", chain(gale, lines(), printer(file=path, format="csv", append=True)), input="a")
    assert path.read_text() == "old\na\n"
    gale("run", chain(gale, lines(), printer(file=path, format="csv")), input="b")
    assert path.read_text() == "text\nb\n"


def rotated(folder):
    return [*sorted(folder.glob("out.2*")), folder / "out"]


def test_rotation_by_size_loses_nothing(gale, tmp_path):
    words = [f"line{i}" for i in range(5000)]
    options = {"file": tmp_path / "out", "format": "csv", "rotate_size": 4096}
    gale("run", chain(gale, lines(), printer(**options)), input="\n".join(words))
    files = [path.read_text() for path in rotated(tmp_path)]
    assert all(text.startswith("text\n") and len(text) <= 4096 for text in files)
    assert [word for text in files for word in text.split()[1:]] == words

    (tmp_path / "out.notes").write_text("not ours")
    gale("run", chain(gale, lines(), printer(**options, keep=2)), input="\n".join(words))
    kept = [word for path in rotated(tmp_path) for word in path.read_text().split()[1:]]
    assert len(rotated(tmp_path)) == 3 and kept == words[-len(kept) :]
    assert (tmp_path / "out.notes").exists()


def test_rotation_by_time_needs_no_further_row(gale, tmp_path, wait_until):
    topology = chain(gale, lines(), printer(file=tmp_path / "out", rotate_every="1s"))
    process = gale.start("run", topology, stdin=subprocess.PIPE)
    process.feed("a\n")
    wait_until(lambda: len(rotated(tmp_path)) == 2)
    process.finish()
    assert [path.read_text() for path in rotated(tmp_path)] == ['{"text":"a"}\n', ""]


def test_reload_reopens_a_moved_file(gale, tmp_path, wait_until):
    path = tmp_path / "out"
    process = gale.start("run", chain(gale, lines(), printer(file=path)), stdin=subprocess.PIPE)
    process.feed("a\n")
    wait_until(path.read_text)
    path.rename(tmp_path / "moved")
    process.send_signal(signal.SIGHUP)
    wait_until(path.exists)
    process.feed("b\n")
    process.finish()
    assert path.read_text() == '{"text":"b"}\n'


def test_a_table_can_be_cut_without_a_rank_or_ranked_by_a_hidden_field(gale):
    content = "".join(json.dumps({"name": f"n{i * 7 % 500:03}", "n": i}) + "\n" for i in range(500))

    def table(**options):
        sink = printer(format="table", fields=["n"], **options)
        topology = chain(gale, lines(), parse({"name": "text", "n": "u32"}), sink)
        return [line.strip() for line in gale("run", topology, input=content).stdout.splitlines()]

    assert table(rows=300)[1:] == [*map(str, range(300)), "(first 300 of 500 rows; json and csv show all)"]
    assert table(sort="name", rows=0)[1:] == [str(i) for i in sorted(range(500), key=lambda i: -(i * 7 % 500))]
