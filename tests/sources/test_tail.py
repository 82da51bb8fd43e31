# SPDX-License-Identifier: BSD-3-Clause
"""The tail spout: rotation, truncation, positions and coordinators."""

import gzip
import json
import os
import shutil
import signal
import threading
import time
import urllib.error
import urllib.request

import pytest

from outside import await_rows, await_statistic, column, start, statistics
from support import ROOT, free_port, wait_for_port, wait_until


@pytest.fixture
def log(tmp_path):
    (tmp_path / "logs").mkdir()
    return tmp_path / "logs" / "app.log"


def tail(*files, **options):
    return {"type": "tail", "files": files} | options


def append(path, *lines):
    with open(path, "a") as file:
        file.writelines(f"{line}\n" for line in lines)


def rotate(log, copy=False):
    """As logrotate does it."""
    for number in range(len(list(log.parent.glob(f"{log.name}.*"))), 0, -1):
        os.rename(f"{log}.{number}", f"{log}.{number + 1}")
    if copy:
        shutil.copy(log, f"{log}.1")
        os.truncate(log, 0)
    else:
        os.rename(log, f"{log}.1")


def once(gale, *files, **options):
    return column(start(gale, tail(*files, follow=False, **options)).finish())


def test_files_as_people_save_them(gale, log):
    long = "x" * 600_000
    log.write_bytes(b"\xef\xbb\xbfa\r\n\n\xff\x00b\n%s\r\n%s\nlast" % (long.encode(), b"y" * 3_000_000))
    assert once(gale, log) == ["a", "", "\ufffd\x00b", long, "y" * 3_000_000, "last"]


def test_lines_of_every_length_across_chunks(gale, log):
    lines = ["%x" % i * (i * 7919 % 53) for i in range(30_000)]
    append(log, *lines)
    process = start(gale, tail(log, follow=False, max_line=150)).finish(1)
    assert column(process) == [line for line in lines if len(line) <= 150]
    assert "exceeds max_line" in process.errors


def test_half_a_line_waits_for_its_end(gale, log):
    log.write_text("one\ntw")
    process = start(gale, tail(log))
    await_rows(process, 1)
    append(log, "o", "three")
    await_rows(process, 3)
    assert process.stop().rows == [{"text": text, "file": str(log)} for text in ("one", "two", "three")]


@pytest.mark.parametrize("copy", [False, True])
def test_rotation_while_running_and_while_down_keeps_each_line_once(gale, log, copy):
    append(f"{log}.1", "history")
    append(log, "0")
    process = start(gale, tail(log))
    await_rows(process, 1)
    for number in range(1, 5):
        append(log, number)
        rotate(log, copy)
    append(log, 5)
    await_rows(process, 6)
    assert sorted(column(process.stop())) == list("012345")
    for number in range(6, 9):
        append(log, number)
        rotate(log, copy)
    append(log, 9)
    assert once(gale, log) == list("6789")
    assert once(gale, log) == []


def test_a_writer_may_go_on_in_a_file_that_was_moved_or_deleted(gale, log):
    with open(log, "w", buffering=1) as old:
        process = start(gale, tail(log))
        old.write("a\n")
        await_rows(process, 1)
        log.unlink()
        append(log, "b")
        await_rows(process, 2)
        old.write("c\nunfinished")
    await_rows(process, 4)
    assert column(process) == ["a", "b", "c", "unfinished"]


def test_truncation_is_noticed_even_if_the_file_has_regrown_or_has_a_hole(gale, log):
    with open(log, "w", buffering=1) as writer:
        writer.write("first line\n")
        process = start(gale, tail(log))
        await_rows(process, 1)
        os.truncate(log, 0)
        writer.write("behind a hole\n")
    await_rows(process, 2)
    process.send_signal(signal.SIGSTOP)
    log.write_text("a longer text than was there before\n")
    process.send_signal(signal.SIGCONT)
    await_rows(process, 3)
    assert column(process) == ["first line", "behind a hole", "a longer text than was there before"]


def test_globs_find_new_files_and_overlaps_are_read_once(gale, log):
    append(log, "a")
    (log.parent / "old.gz").write_bytes(gzip.compress(b"packed\n"))
    patterns = log.parent / "*", log
    process = start(gale, tail(*patterns, parallelism=2))
    await_rows(process, 1)
    append(log.parent / "new.log", "b")
    await_rows(process, 2)
    assert column(process.stop()) == ["a", "b"]
    append(log, "c")
    assert once(gale, *patterns) == ["c"]


def test_start_at_end_applies_only_without_positions(gale, log):
    log.write_text("old\nbeg")
    process = start(gale, tail(log, start="end"))
    await_statistic(gale, "open_files", 1)
    process.stop(-signal.SIGKILL, signal.SIGKILL)
    append(log, "un")
    assert once(gale, log, start="end") == ["begun"]


def test_positions_stop_at_the_first_unacked_line(gale, log, tmp_path):
    spout = tail(log, positions=tmp_path / "positions")
    append(log, "a")
    process = start(gale, spout, through="obedient")
    for count, word in enumerate(["keep", "b"], 1):
        await_statistic(gale, "emitted", count)
        append(log, word)
    await_rows(process, 2)

    def saved():
        return [json.loads(path.read_text()) for path in spout["positions"].glob("*.json")]

    wait_until(lambda: saved()[0]["files"][0]["offset"] == 2)
    process.stop(-signal.SIGKILL, signal.SIGKILL)
    assert saved()[0]["version"] == 1
    assert once(gale, log, positions=spout["positions"]) == ["keep", "b"]


def test_failed_lines_are_read_again_and_a_poison_one_can_be_given_up(gale, log):
    append(log, "a", "once", "poison", "b")
    process = start(gale, tail(log, follow=False, retries=2), through="obedient").finish()
    assert set(column(process)) == {"a", "once", "b"}
    assert "gave up" in process.errors
    assert once(gale, log) == []


def test_a_full_disk_under_the_sink_moves_no_position(gale, log):
    append(log, "a", "b")
    bolts = {"out": {"type": "print", "from": "source", "format": "json"}}
    with open("/dev/full", "wb") as full:
        gale("run", gale.topology({"spouts": {"source": tail(log)}, "bolts": bolts}), stdout=full, status=1)
    assert once(gale, log) == ["a", "b"]


def test_bad_positions_and_a_second_user_are_refused(gale, log, tmp_path):
    append(log, "a")
    spout = tail(log, positions=tmp_path / "positions")
    first = start(gale, spout)
    await_rows(first, 1)
    assert "another spout does" in start(gale, spout, "--name", "second").finish(1).errors
    first.stop()
    (store,) = spout["positions"].glob("*.json")
    store.write_text('{"version": 2, "files": []}')
    assert "version 1" in start(gale, spout).finish(1).errors
    store.write_text('{"version": 1, "fil')
    assert str(store) in start(gale, spout).finish(1).errors
    for _ in range(2):  # the second time, it has saved positions
        assert "matches" in start(gale, tail(log.parent / "none", follow=False)).finish(1).errors


@pytest.mark.parametrize("copy", [False, True])
def test_ten_kills_during_rotation_lose_nothing(gale, log, copy):
    written, printed, done = [], set(), threading.Event()

    def write():
        while not done.wait(0.002):
            lines = [f"line {number}" for number in range(len(written), len(written) + 20)]
            append(log, *lines)
            written.extend(lines)
            if len(written) % 300 == 0:
                rotate(log, copy)

    log.touch()
    writer = threading.Thread(target=write)
    process = start(gale, tail(log))
    await_statistic(gale, "open_files", 1)
    writer.start()
    try:
        for kill in range(10):
            await_rows(process, 1)
            time.sleep(0.025 * kill)
            printed.update(column(process.stop(-signal.SIGKILL, signal.SIGKILL)))
            process = start(gale, tail(log))
    finally:
        done.set()
        writer.join()
    wait_until(lambda: printed | set(column(process)) == set(written), "every line")


def test_a_coordinator_opens_and_closes_files(gale, log, tmp_path):
    other, roster = log.with_name("other.log"), tmp_path / "roster"
    append(log, "a")
    append(other, "b")
    roster.write_text(f"{log}\n")
    process = start(gale, {"type": "tail", "coordinator_file": roster, "parallelism": 2})
    await_rows(process, 1)
    roster.write_text(f"{log}\n{other}\n")
    await_rows(process, 2)
    roster.write_text(f"{other}\n")
    wait_until(lambda: statistics(gale)["open_files"] == 1)
    append(log, "c")
    append(other, "d")
    await_rows(process, 3)
    assert column(process) == ["a", "b", "d"]
    roster.write_text(f"{log}\n")
    await_rows(process, 4)
    assert column(process.stop()) == ["a", "b", "d", "c"]


def test_the_example_counts_the_statuses_of_a_real_nginx(gale, spawn, log, tmp_path):
    port, configuration = free_port(), tmp_path / "nginx.conf"
    folders = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    configuration.write_text(f"""
        daemon off; master_process off; pid nginx.pid; events {{}}
        http {{
            {"".join(f"{name}_temp_path {name};" for name in folders)}
            access_log {log};
            server {{
                listen 127.0.0.1:{port};
                location /good {{ return 200; }}
                location / {{ return 404; }}
            }}
        }}""")
    nginx = spawn("nginx", "-p", tmp_path, "-c", configuration, "-e", "stderr")
    wait_for_port(port)
    example = ROOT / "apps" / "examples" / "nginx-status.yaml"
    process = gale.start("run", example, "--set", f"log={log}")
    await_statistic(gale, "open_files", 1, "log", "nginx-status")
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for number in range(30):
        if number == 15:
            rotate(log)
            nginx.send_signal(signal.SIGUSR1)
        try:
            opener.open(f"http://127.0.0.1:{port}/{'good' if number % 3 else 'bad'}").close()
        except urllib.error.HTTPError as error:
            error.close()
    await_statistic(gale, "emitted", 30, "log", "nginx-status")
    rows = process.stop().rows
    totals = {code: sum(row["requests"] for row in rows if row["status"] == code) for code in (200, 404)}
    assert totals == {200: 20, 404: 10}
    assert all(row["window"].endswith(":00.000000000Z") for row in rows)


def test_utf16_is_named(gale, log):
    log.write_text("a\n", encoding="utf-16")
    process = start(gale, tail(log, follow=False)).finish(1)
    assert "is UTF-16" in process.errors and not process.rows
