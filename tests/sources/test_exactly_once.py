# SPDX-License-Identifier: BSD-3-Clause
"""tail, redis and devices across kills, stops and rebalances."""

import json
import random
import resource
import signal
import socket
import time

import pytest

from outside import FRAGILE, await_rows, column, printer, start
from support import PATIENCE, free_port, json_lines, wait_until

START = 1_700_000_040  # a whole minute
EVENTS = 12_000


def event(number):
    return json.dumps({"t": START + number // 20, "key": number % 7, "n": number})


class Source:
    """Events in logs or lists, to which a test adds. Event n goes to part n modulo their number."""

    def __init__(self, kind, folder, server, parts=1):
        self.kind, self.server, self.added = kind, server, 0
        self.names = [str(folder / f"part{i}.log") if kind == "tail" else f"part{i}" for i in range(parts)]

    def spout(self, **options):
        if self.kind == "tail":
            return {"type": "tail", "files": self.names} | options
        return {"type": "redis", "redis": self.server.address, "lists": self.names} | options

    def write(self, name, lines):
        if self.kind == "redis":
            self.server("RPUSH", name, *lines)
        else:
            with open(name, "a") as file:
                file.writelines(f"{line}\n" for line in lines)

    def add(self, count):
        numbers, self.added = range(self.added, self.added + count), self.added + count
        for index, name in enumerate(self.names):
            self.write(name, [event(number) for number in numbers if number % len(self.names) == index])


@pytest.fixture(params=["tail", "redis"])
def source_with(request, tmp_path):
    server = request.getfixturevalue("redis") if request.param == "redis" else None
    return lambda parts=1: Source(request.param, tmp_path, server, parts)


def plan(gale, spout, folder, windows=False):
    """Prints each event, and the totals by key. With `windows`, also the count of each minute."""
    parse = {"type": "parse", "from": "source", "field": "message" if spout["type"] == "redis" else "text"}
    bolts = {
        "rows": parse | {"fields": {"t": "time", "key": "u32", "n": "u64"}} | ({"time": "t"} if windows else {}),
        "sums": {"type": "aggregate", "from": "rows", "by": ["key"], "compute": {"count": "count", "sum": "sum(n)"}},
        "totals": printer("sums", file=folder / "totals.json"),
        "events": printer("rows", file=folder / "events.json", fields=["n"]),
    }
    if windows:
        bolts["minutes"] = {"type": "aggregate", "from": "rows", "window": "1m"}
        bolts["windows"] = printer("minutes", file=folder / "windows.json")
    return gale.topology({"spouts": {"source": spout}, "bolts": bolts})


def saving(folder, every="40ms"):
    return "--state", folder / "saved", "--checkpoint", every


def printed(folder):
    path = folder / "events.json"
    text = path.read_text() if path.exists() else ""
    return [row["n"] for row in json_lines(text[: text.rfind("\n") + 1])]


def await_event(run, folder, number):
    def seen():
        assert run.poll() is None, run.errors
        return number in printed(folder)

    wait_until(seen, f"event {number}")


def await_all(run, folder, source):
    for number in range(source.added - len(source.names), source.added):
        await_event(run, folder, number)


def await_checkpoints(folder, count):
    def newest():
        return max((int(path.name.split("-")[1]) for path in folder.glob("saved/checkpoint-*")), default=0)

    goal = newest() + count
    wait_until(lambda: newest() >= goal, "checkpoints")


def kill(run):
    assert run.poll() is None, run.errors
    run.kill()
    run.wait()


def assert_exact(folder, count):
    assert sorted(printed(folder)) == list(range(count))
    totals = [(row["key"], row["count"], row["sum"]) for row in json_lines((folder / "totals.json").read_text())]
    assert sorted(totals) == [(key, len(range(key, count, 7)), sum(range(key, count, 7))) for key in range(7)]


def disturb(gale, source, folder, chance, topology):
    for turn in range(6):
        run = gale.start("run", topology(turn), *saving(folder), "--cores", ["0", "0,1"][turn % 2])
        for _ in range(4):
            source.add(EVENTS // 28)
            time.sleep(chance.uniform(0, 0.06))
        if chance.random() < 0.7:
            await_all(run, folder, source)
        kill(run)
    run = gale.start("run", topology(0), *saving(folder))
    source.add(EVENTS - source.added)
    await_all(run, folder, source)
    run.stop()


@pytest.mark.parametrize("seed", [1, pytest.param(2, marks=pytest.mark.slow), pytest.param(3, marks=pytest.mark.slow)])
def test_kills_change_no_total_window_or_order(gale, source_with, tmp_path, seed):
    source = source_with()
    disturb(gale, source, tmp_path, random.Random(seed), lambda _: plan(gale, source.spout(), tmp_path, windows=True))
    assert_exact(tmp_path, EVENTS)
    assert printed(tmp_path) == list(range(EVENTS))
    windows = json_lines((tmp_path / "windows.json").read_text())
    assert [row["count"] for row in windows] == [1200] * 9
    # Nothing says that a list had no earlier messages, so its first window is partial in any run.
    assert ["partial" in row for row in windows] == [source.kind == "redis"] + [False] * 8
    assert not any("late" in row for row in windows)
    assert source.kind == "tail" or source.server("KEYS", "*") == []


def test_kills_with_other_numbers_of_tasks(gale, source_with, tmp_path):
    source = source_with(3)
    topologies = [plan(gale, source.spout(parallelism=1 + turn % 3), tmp_path) for turn in range(6)]
    disturb(gale, source, tmp_path, random.Random(4), topologies.__getitem__)
    assert_exact(tmp_path, EVENTS)


@pytest.mark.parametrize("ending", ["kill", "stop"])
def test_a_damaged_checkpoint_loses_nothing(gale, source_with, tmp_path, ending):
    source = source_with()
    topology = plan(gale, source.spout(), tmp_path)
    source.add(500)
    run = gale.start("run", topology, *saving(tmp_path, "300ms"))
    await_all(run, tmp_path, source)
    await_checkpoints(tmp_path, 1)
    time.sleep(0.05)
    kill(run) if ending == "kill" else run.stop()
    newest = max(tmp_path.glob("saved/checkpoint-*"), key=lambda path: int(path.name.split("-")[1]))
    newest.write_bytes(newest.read_bytes()[:100])
    source.add(100)
    run = gale.start("run", topology, *saving(tmp_path))
    await_all(run, tmp_path, source)
    run.stop()
    assert "falling back" in run.errors
    assert_exact(tmp_path, 600)


def test_runs_that_add_and_drop_state(gale, source_with, tmp_path):
    source = source_with()
    topology = plan(gale, source.spout(), tmp_path)
    for arguments in (), saving(tmp_path, "1h"), ():
        source.add(300)
        run = gale.start("run", topology, *arguments)
        await_all(run, tmp_path, source)
        run.stop()
    assert sorted(printed(tmp_path)) == list(range(900))


def test_nothing_is_confirmed_before_a_checkpoint_has_it(gale, source_with, tmp_path):
    source = source_with()
    topology = plan(gale, source.spout(), tmp_path)
    source.add(300)
    run = gale.start("run", topology, *saving(tmp_path, "1h"))
    await_all(run, tmp_path, source)
    time.sleep(0.3)
    kill(run)
    (tmp_path / "events.json").unlink()
    run = gale.start("run", topology)
    await_all(run, tmp_path, source)
    run.stop()
    assert_exact(tmp_path, 300)


@pytest.mark.parametrize("how", ["rename", "copy"])
def test_a_log_is_rotated_after_the_checkpoint(gale, tmp_path, how):
    source = Source("tail", tmp_path, None)
    topology, log = plan(gale, source.spout(), tmp_path), tmp_path / "part0.log"
    for turn, every in enumerate(["40ms", "1h", "40ms"]):
        source.add(200)
        run = gale.start("run", topology, *saving(tmp_path, every))
        await_all(run, tmp_path, source)
        if every != "1h":
            await_checkpoints(tmp_path, 2)
        kill(run)
        source.add(50)
        rotated = tmp_path / f"part0.log-2027010{turn}"
        if how == "rename":
            log.rename(rotated)
        else:
            rotated.write_bytes(log.read_bytes())
            log.write_bytes(b"")
    source.add(10)
    run = gale.start("run", topology, *saving(tmp_path))
    await_all(run, tmp_path, source)
    run.stop()
    assert_exact(tmp_path, source.added)
    assert printed(tmp_path) == list(range(source.added))


@pytest.mark.parametrize("state", [False, True])
def test_a_rebalance_of_the_spout_loses_and_repeats_nothing(gale, source_with, tmp_path, state):
    """Without checkpoints, the totals hold every tree until the stop."""
    source = source_with(3)
    topology, arguments = plan(gale, source.spout(), tmp_path), saving(tmp_path) if state else ()
    source.add(3)
    run = gale.start("run", topology, *arguments)
    await_all(run, tmp_path, source)
    for tasks in 3, 2, 1, 3:
        source.add(3000)
        gale("rebalance", "test", f"source={tasks}")
    assert "no source" in gale("rebalance", "test", "source=4", status=1).stderr
    source.add(30)
    await_all(run, tmp_path, source)
    if state:
        kill(run)
        source.add(3)
        run = gale.start("run", topology, *arguments)
        await_all(run, tmp_path, source)
    run.stop()
    assert_exact(tmp_path, source.added)

    done = source.added
    (tmp_path / "events.json").unlink()
    source.add(3)
    run = gale.start("run", topology)
    await_all(run, tmp_path, source)
    run.stop()
    assert sorted(printed(tmp_path)) == [done, done + 1, done + 2]


@pytest.mark.parametrize("state", [False, True])
def test_devices_keep_their_connections_in_a_rebalance(gale, device, tmp_path, state):
    devices = [device() for _ in range(3)]
    topology = plan(gale, {"type": "devices", "sources": [each.address for each in devices]}, tmp_path)
    run = gale.start("run", topology, *(saving(tmp_path) if state else ()))
    links = [each.accept() for each in devices]
    for turn, tasks in enumerate([3, 1, 2]):
        lines = [f"{event(n)}\n" for n in range(900 * turn, 900 * turn + 900)]
        texts = ["".join(lines[i::3]).encode() for i in range(3)]
        for link, text in zip(links, texts):
            link.sendall(text[:-10])
        gale("rebalance", "test", f"source={tasks}")
        for link, text in zip(links, texts):
            link.sendall(text[-10:])
    wait_until(lambda: len(printed(tmp_path)) >= 2700)
    run.stop()
    assert_exact(tmp_path, 2700)
    assert all(each.untouched for each in devices)


def test_a_dealt_spout_with_a_store_is_rebalanced_and_restored(gale, build, tmp_path):
    spouts = {"source": {"type": "counting", "sources": ["0", "1", "2"], "until": 1500}}
    bolts = {"events": printer("source", file=tmp_path / "events.json")}
    topology = gale.topology({"plugins": [build / "tests/sources/counting.so"], "spouts": spouts, "bolts": bolts})
    run = gale.start("run", topology, *saving(tmp_path))
    await_event(run, tmp_path, 0)
    for tasks in 3, 2:
        gale("rebalance", "test", f"source={tasks}")
    await_checkpoints(tmp_path, 2)
    kill(run)
    run = gale.start("run", topology, *saving(tmp_path))
    wait_until(lambda: len(printed(tmp_path)) >= 1500)
    run.stop()
    assert sorted(printed(tmp_path)) == list(range(1500))


def test_a_tree_that_fails_after_a_rebalance_is_replayed_by_a_new_task(gale, source_with, tmp_path):
    """The webhook holds both rows while the spout is replaced twice, and then refuses the first."""
    source, port = source_with(2), free_port()
    with socket.create_server(("127.0.0.1", port)) as server:
        server.settimeout(PATIENCE)
        hook = {"type": "webhook", "from": "source", "url": f"http://127.0.0.1:{port}/", "timeout": "5m"}
        run = gale.start("run", gale.topology({"spouts": {"source": source.spout()}, "bolts": {"hook": hook}}))

        def request():
            link, text = server.accept()[0], b""
            while not text.endswith(b"}\n"):
                text += link.recv(4096)
            return link, b"first" in text

        def answer(link, status):
            with link:
                link.sendall(b"HTTP/1.1 %d X\r\nConnection: close\r\nContent-Length: 0\r\n\r\n" % status)

        source.write(source.names[1], ["first"])
        link, _ = request()
        source.write(source.names[0], ["second"])
        for tasks in 2, 1:
            gale("rebalance", "test", f"source={tasks}")
        answer(link, 400)
        delivered = []
        for _ in range(2):
            link, first = request()
            delivered.append(first)
            answer(link, 200)
        run.stop()
    assert sorted(delivered) == [False, True]
    source.write(source.names[1], ["third"])
    run = start(gale, source.spout())
    await_rows(run, 1)
    assert column(run.stop(), "message" if source.server else "text") == ["third"]


def test_a_record_that_crashes_a_bolt_is_given_up_and_the_rest_counted_once(gale, source_with, tmp_path):
    source = source_with()
    field = "message" if source.server else "text"
    source.write(source.names[0], ["a", "b", "assert", "c"])
    bolts = {"work": {"type": "fragile", "from": "source", "field": field}}
    bolts["out"] = printer("work", file=tmp_path / "out")
    topology = gale.topology({"plugins": [FRAGILE], "spouts": {"source": source.spout()}, "bolts": bolts})
    for _ in range(3):
        gale("run", topology, *saving(tmp_path), status=-signal.SIGABRT, preexec_fn=forbid_cores)
    run = gale.start("run", topology, *saving(tmp_path))
    wait_until(lambda: '"c"' in (tmp_path / "out").read_text())
    run.stop()
    assert [row["text"] for row in json_lines((tmp_path / "out").read_text())] == ["a", "b", "c"]
    if source.server:
        assert source.server("KEYS", "*") == ["part0:dead"] and source.server.items("part0:dead") == ["assert"]


def forbid_cores():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def test_a_coordinator_takes_a_log_away_and_brings_it_back(gale, tmp_path):
    source, roster = Source("tail", tmp_path, None, 4), tmp_path / "roster"
    for tasks, names in (1, source.names), (3, source.names[1:]), (2, source.names):
        roster.write_text("\n".join(names))
        topology = plan(gale, {"type": "tail", "coordinator_file": roster, "parallelism": tasks}, tmp_path)
        source.add(400)
        run = gale.start("run", topology, *saving(tmp_path))
        await_event(run, tmp_path, source.added - 1)
        gale("rebalance", "test", "source=5")
        if tasks == 2:
            await_all(run, tmp_path, source)
            run.stop()
        else:
            await_checkpoints(tmp_path, 2)
            kill(run)
    assert_exact(tmp_path, source.added)


def test_a_child_is_said_to_start_afresh(gale, tmp_path):
    source = Source("tail", tmp_path, None)
    for expected in False, True:
        source.write(source.names[0], [str(expected)])
        run = start(gale, source.spout(), *saving(tmp_path), through="obedient")
        await_rows(run, 1)
        assert column(run.stop()) == [str(expected)]
        assert ("what a child keeps in memory" in run.errors) == expected


def test_a_restart_before_the_first_message_keeps_the_first_window_partial(gale, redis, tmp_path):
    source = Source("redis", tmp_path, redis)
    topology = plan(gale, source.spout(), tmp_path, windows=True)
    run = gale.start("run", topology, *saving(tmp_path))
    await_checkpoints(tmp_path, 2)
    kill(run)
    source.add(3000)
    run = gale.start("run", topology, *saving(tmp_path))
    await_all(run, tmp_path, source)
    run.stop()
    assert ["partial" in row for row in json_lines((tmp_path / "windows.json").read_text())] == [True, False]


@pytest.mark.parametrize("ending", ["kill", "stop"])
def test_a_log_keeps_its_position_when_its_pattern_is_edited(gale, tmp_path, ending):
    log = Source("tail", tmp_path, None)
    for turn, pattern in enumerate(["part0.log", "*.log", "part0.log", "part?.log"]):
        log.add(50)
        if turn == 3:
            (tmp_path / "part0.log").rename(tmp_path / "part0.log.2")
            log.add(50)
            (tmp_path / "part0.log").rename(tmp_path / "part0.log.1")
            log.add(50)
        run = gale.start("run", plan(gale, log.spout(files=[str(tmp_path / pattern)]), tmp_path), *saving(tmp_path))
        await_all(run, tmp_path, log)
        await_checkpoints(tmp_path, 2)
        kill(run) if ending == "kill" and turn < 3 else run.stop()
    assert_exact(tmp_path, 300)
