# SPDX-License-Identifier: BSD-3-Clause
"""Runs with --state go on in their captures exactly where the last one was saved."""

import gzip
import itertools
import os
import random
import signal
import struct
import subprocess
import time

import pytest

from support import PATIENCE, frame, json_lines, write_pcap

SECOND = 10**9
START = 1_700_000_000 * SECOND
WINDOWS = {"type": "aggregate", "by": ["proto", "dport"], "window": "1s"}
WINDOWS["compute"] = {"packets": "count", "middle": "exact_quantile(time, 0.5)", "port": "last(sport)"}


def cores(count):
    cpus = itertools.cycle(sorted(os.sched_getaffinity(0)))
    return "--cores", ",".join(str(next(cpus)) for _ in range(count))


def topology(gale, tmp_path, bolt, **spout):
    out = {"type": "print", "from": "count", "format": "json", "file": tmp_path / "rows.json"}
    return gale.topology({"spouts": {"wire": {"type": "packets"} | spout}, "bolts": {"count": {"from": "wire"} | bolt, "out": out}})


def rows_in(tmp_path):
    return sorted((tmp_path / "rows.json").read_text().splitlines())


def fragment(n, first):
    data = frame(f"10.0.0.{n % 5}", dport=50 + n % 3, payload=bytes(16))
    return data[:18] + struct.pack("!HH", n % 65536, 0x2000 if first else 3) + data[22:]


@pytest.fixture(scope="module")
def inputs(tmp_path_factory, build):
    """Time steps back twice. Datagrams have their second fragments, and packets their copies, 3,000 frames later."""
    folder, chance, packets = tmp_path_factory.mktemp("position"), random.Random(1), []
    for n in range(50_000):
        now = START + n * 400_000 - n // 20_000 * 500 * SECOND
        wrong = chance.choice([-3 * SECOND, 900 * SECOND]) if chance.random() < 0.001 else 0
        packets += [(now + wrong, fragment(n, True)), (now, fragment(max(n - 1000, 0), False))]
        packets.append((now, fragment(max(n - 1000, 0), True)) if n % 2 else (now, fragment(n, True)))
    plain = write_pcap(folder / "plain.pcap", packets)
    (folder / "packed.pcap.gz").write_bytes(gzip.compress(plain.read_bytes(), 1))
    (folder / "several").mkdir()
    for name, part in ("a", packets[:30_000:2]), ("b", packets[1::2]), ("c", packets[30_000::2]):
        write_pcap(folder / "several" / f"{name}.pcap", part)
    options = "--packets 150000 --flows 500 --rate 20000 --fragments 0.2 --pcapng".split()
    subprocess.run([build / "perf" / "gale-traffic", folder / "flows.pcapng", *options], check=True)
    return folder


CASES = {
    "file": (WINDOWS, "plain.pcap", {}),
    "compressed": (WINDOWS, "packed.pcap.gz", {}),
    "folder": (WINDOWS, "several", {}),
    "pcapng": (WINDOWS | {"by": ["proto"]}, "flows.pcapng", {}),
    "loop": (WINDOWS, "plain.pcap", {"loop": 2}),
    "dedupe": (WINDOWS, "plain.pcap", {"dedupe": True, "dedupe_window": "1s"}),
    "divided": ({"type": "connections"}, "flows.pcapng", {"loop": 3}),
    "divided_file": ({"type": "connections"}, "flows.pcapng", {}),
    "paced_file": (WINDOWS, "plain.pcap", {"rate": 10**6, "dedupe": True, "dedupe_window": "1s"}),
    "paced_folder": (WINDOWS, "several", {"rate": 10**6}),
    "paced_loop": (WINDOWS, "plain.pcap", {"rate": 2 * 10**6, "loop": 2}),
}


def newest_checkpoint(state):
    return max((int(path.name[11:]) for path in state.glob("checkpoint-[0-9]*")), default=0)


QUICK = "file", "folder", "divided", "paced_file"


@pytest.mark.parametrize("case", [pytest.param(case, marks=[] if case in QUICK else pytest.mark.slow) for case in CASES])
def test_kills_and_stops_change_no_row(gale, tmp_path, inputs, case):
    bolt, name, options = CASES[case]
    file, state, chance = topology(gale, tmp_path, bolt, input=inputs / name, **options), tmp_path / "state", random.Random(case)
    gale("run", file, *cores(1))
    expected = rows_in(tmp_path)
    (tmp_path / "rows.json").unlink()

    for lcores in itertools.islice(itertools.cycle([2, 1, 4, 3]), 10):
        wanted, deadline = newest_checkpoint(state) + chance.randrange(2, 5), time.monotonic() + PATIENCE
        run = gale.start("run", file, "--state", state, "--checkpoint", "1ms", *cores(lcores))
        while newest_checkpoint(state) < wanted and run.poll() is None:
            assert time.monotonic() < deadline
            time.sleep(0.001)
        run.stop(None, chance.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM]))
        assert run.returncode in (0, -signal.SIGKILL), run.errors
        if rows_in(tmp_path) == expected:
            break
    gale("run", file, "--state", state, *cores(2))
    assert rows_in(tmp_path) == expected


def numbered(path, first, end):
    return write_pcap(path, [(START + n * 10**6, frame(sport=n % 65536)) for n in range(first, end)])


@pytest.fixture
def total(gale, tmp_path):
    """Runs to the end of the input, and returns how many packets all the runs have counted, or the errors."""

    def run(*inputs, status=0, **options):
        file = topology(gale, tmp_path, {"type": "aggregate"}, input=list(inputs), **options)
        result = gale("run", file, "--state", tmp_path / "state", status=None)
        assert bool(result.returncode) == bool(status), result.stderr
        return result.stderr if status else json_lines((tmp_path / "rows.json").read_text())[-1]["count"]

    return run


def test_a_file_that_has_grown_is_read_on_from_its_old_end(total, tmp_path):
    path = numbered(tmp_path / "in.pcap", 0, 5)
    assert total(path) == total(path) == 5
    assert total(numbered(path, 0, 9000)) == 9000
    # What was read is not read again, so damage there goes unnoticed.
    data = numbered(path, 0, 9500).read_bytes()
    path.write_bytes(data[:200_000] + b"\xff" * 1000 + data[201_000:-10])
    assert "truncated" in total(path, status=1)
    path.write_bytes(data)
    assert total(path) == 9500


def test_a_folder_may_gain_lose_rename_and_compress_files(total, tmp_path):
    folder = tmp_path / "in"
    folder.mkdir()
    first = numbered(folder / "0.pcap", 0, 4000)
    assert total(folder) == 4000
    numbered(first, 0, 5000)
    second = numbered(folder / "1.pcap", 5000, 6000)
    assert total(folder) == 6000
    (folder / "old.pcap.gz").write_bytes(gzip.compress(first.read_bytes()))
    numbered(first, 6000, 7000)
    assert total(folder) == 7000
    (folder / "old.pcap.gz").unlink()
    numbered(second, 7000, 7100)
    assert total(folder) == total(folder) == 7100


def test_another_file_under_the_same_name_is_refused(total, tmp_path):
    path = numbered(tmp_path / "in.pcap", 0, 100)
    assert total(path) == 100
    assert "is not the file that the checkpoint has read from" in total(numbered(path, 1, 200), status=1)
    assert "--forget wire" in total(numbered(path, 0, 50), status=1)
    assert total(numbered(tmp_path / "next.pcap", 100, 150)) == 150


def test_a_loop_goes_on_only_over_the_same_files(total, tmp_path):
    path = numbered(tmp_path / "in.pcap", 0, 100)
    assert total(path, loop=2) == 200
    assert total(path, loop=5) == 500
    assert "was not in the checkpoint" in total(path, numbered(tmp_path / "more.pcap", 100, 101), loop=5, status=1)
    assert "has changed" in total(numbered(path, 0, 101), loop=5, status=1)
    assert "a place in a loop of captures" in total(path, status=1)


def test_a_pipe_is_read_from_its_start(gale, tmp_path):
    file = topology(gale, tmp_path, {"type": "aggregate"}, input="-")
    for _ in range(2):
        gale("run", file, "--state", tmp_path / "state", input=numbered(tmp_path / "in.pcap", 0, 100).read_bytes())
    assert json_lines((tmp_path / "rows.json").read_text())[-1]["count"] == 200
