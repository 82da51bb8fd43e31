# SPDX-License-Identifier: BSD-3-Clause
"""No output destroys or becomes an input, and none is lost unnoticed."""

import gzip
import json
import os
import subprocess
from pathlib import Path

import pytest
from chains import chain, lines, printer
from support import frame, json_lines, wait_until, write_pcap

ROTATED = "out.pcap.20240501T120000.000000001Z"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    """files() gives the content of each file below the working directory."""
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    for folder in "captures", "elsewhere", "logs/a":
        os.makedirs(folder)
    content = write_pcap(Path("captures/a.pcap"), [(0, frame())]).read_bytes()
    Path("b.pcap.gz").write_bytes(gzip.compress(content))
    Path(ROTATED).write_bytes(content)
    Path("logs/a/app.log").write_text("a\n")
    os.symlink("../elsewhere", "captures/more")
    os.symlink("logs/a/new.log", "dangling")
    os.link("logs/a/app.log", "hard")
    return lambda: {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def packets(path):
    return {"type": "packets", "input": path}


def tail(pattern):
    return {"type": "tail", "files": [pattern], "follow": False, "positions": "../positions"}


@pytest.mark.parametrize("file", ["captures/a.pcap", "b.pcap.gz"])
@pytest.mark.parametrize("append", [False, True])
def test_print_spares_a_capture(gale, files, file, append):
    before = files()
    topology = chain(gale, packets("captures"), printer(file=file, append=append))
    assert "such as a capture" in gale("run", topology, status=1).stderr
    assert "such as a capture" in gale("flows", "captures", "--stats", file, status=1).stderr
    assert files() == before


@pytest.mark.parametrize("spout, sink", [
    (packets("captures"), {"type": "pcap", "file": "captures/new.pcap"}),
    (packets("captures"), {"type": "pcap", "file": "elsewhere/new.pcap"}),
    (packets(ROTATED), {"type": "pcap", "file": "out.pcap", "files": 2, "max_size": "1M"}),
    (tail("logs/*/*.log"), printer(file="logs/a/new.log")),
    (tail("logs/*/*.log"), printer(file="dangling")),
    (tail("logs/a/*.log"), printer(file="hard")),
    (tail("logs/a/app.log"), printer(file="logs/a/app.log.1")),
    (tail("logs/a/out.*"), printer(file="logs/a/out", rotate_size="1M")),
    (tail("dangling"), printer(file="logs/a/new.log")),
])
def test_an_output_that_an_input_would_reach_is_refused(gale, files, spout, sink):
    before = files()
    assert f"is also read by {spout['type']}" in gale("run", chain(gale, spout, sink), status=2).stderr
    assert files() == before


def test_results_may_lie_beside_the_input(gale):
    gale("run", chain(gale, tail("logs/a/app.log"), printer(file="logs/a/app.log.json")))
    with open("captures/flows.json", "w") as out:
        gale("flows", "captures", "--stats", "captures/stats.json", stdout=out)
    assert [row["packets"] for row in json_lines(Path("captures/flows.json").read_text())] == [1]


def test_standard_output_is_no_input(gale, files):
    before = files()
    with open("hard", "a") as out:
        errors = gale("run", chain(gale, lines("logs/a/app.log"), printer()), stdout=out, status=2).stderr
    assert "standard output is also read by lines" in errors
    with open("captures/a.pcap", "a") as out:
        assert "such as a capture" in gale("flows", "captures", stdout=out, status=1).stderr
    assert files() == before


def test_dev_stdout_keeps_what_the_shell_kept(gale):
    with open("hard", "a") as out:
        gale("run", chain(gale, lines(), printer(file="/dev/stdout")), stdout=out, input="b\n")
    assert Path("hard").read_text() == 'a\n{"text":"b"}\n'


def start(gale, *options, **sink):
    process = gale.start("run", chain(gale, lines(), printer(file="out", format="csv", **sink)), *options, stdin=subprocess.PIPE)
    wait_until(Path("out").exists)
    return process


def test_files_that_were_deleted_while_empty_are_made_again(gale):
    process = start(gale, "--stats", "stats")
    os.remove("out"), os.remove("stats")
    process.feed("a\n")
    process.finish()
    assert Path("out").read_text() == "text\na\n"
    assert json.loads(Path("stats").read_text())["components"]["print"]["executed"] == 1


@pytest.mark.parametrize("append, more, status", [(False, "", 1), (False, "b\n", 1), (True, "b\n", 0)])
def test_deleted_results_are_reported(gale, append, more, status):
    process = start(gale, append=append)
    process.feed("a\n")
    wait_until(lambda: "a" in Path("out").read_text())
    Path("other").touch()
    os.replace("other", "out")
    process.feed(more)
    assert "out was deleted or replaced" in process.finish(status).errors
    assert Path("out").read_text() == "text\n" + more


def test_a_deleted_standard_output_fails_the_run(gale):
    with open("out", "w") as out:
        process = gale.start("run", chain(gale, lines(), printer()), stdin=subprocess.PIPE, stdout=out)
    process.feed("a\n")
    wait_until(Path("out").read_text)
    os.remove("out")
    assert "standard output was deleted" in process.finish(1).errors


@pytest.mark.parametrize("old", [b"text\nok\n\0\0\0after a power cut\n", b"\0\0\0\0a\n", b"BZh\n"])
@pytest.mark.parametrize("append", [False, True])
def test_text_with_stray_bytes_is_no_capture(gale, old, append):
    Path("out").write_bytes(old)
    gale("run", chain(gale, lines(), printer(file="out", append=append)), input="b\n")
    assert Path("out").read_bytes() == old * append + b'{"text":"b"}\n'


def test_a_file_is_made_again_once_its_folder_is_back(gale):
    out, sinks = Path("elsewhere/out"), {"other": "other", "out": "elsewhere/out"}
    bolts = {name: printer(file=file, format="csv", append=True) | {"from": "in"} for name, file in sinks.items()}
    process = gale.start("run", gale.topology({"spouts": {"in": lines()}, "bolts": bolts}), stdin=subprocess.PIPE)
    wait_until(out.exists)
    out.unlink(), out.parent.rmdir()
    process.feed("lost\n")
    wait_until(lambda: "cannot write to elsewhere/out" in process.errors)
    out.parent.mkdir()
    process.feed("kept\n")
    process.finish(1)
    assert out.read_text() == "text\nkept\n"


@pytest.mark.parametrize("given", [False, True])
def test_a_parameters_file_is_neither_overwritten_nor_changed_unnoticed(gale, given):
    secret = Path("secret").absolute()
    secret.write_text("json\n")
    options = ["--name=test"] + ["--set-file=format=secret"] * given

    def topology(file):
        return gale.topology({"parameters": {"format": None if given else {"file": str(secret)}}, "spouts": {"in": lines()},
                              "bolts": {"out": printer(file=file, format="${format}") | {"from": "in"}}})

    assert "is also the file of a parameter" in gale("run", topology("secret"), *options, input="a\n", status=2).stderr
    process = gale.start("run", topology("out"), *options, stdin=subprocess.PIPE)
    process.feed("a\n")
    wait_until(lambda: Path("out").exists() and Path("out").read_text())
    secret.write_text("json\n")
    gale("reload", "test")
    secret.write_text("csv\n")
    assert "secret has changed" in gale("reload", "test", status=1).stderr
    process.finish()
