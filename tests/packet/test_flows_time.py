# SPDX-License-Identifier: BSD-3-Clause
"""Captures whose stamps jump, captures that are reached twice, and runs that are stopped."""

import collections
import gzip
import json
import os
import signal

import pytest

import support
from crafted import SECOND, START, ethernet, flows, ipv4, on_lcores, pcap, stamp, udp

MILLISECOND, HOUR, YEAR = SECOND // 1000, 3600 * SECOND, 365 * 86400 * SECOND
FRAME = ethernet(ipv4(udp(1)))
FIRST, LATER = ethernet(ipv4(udp(1), place=0x2000)), ethernet(ipv4(bytes(8), place=1))
EVERY_SECOND = "--by", "sport", "--every", "1s"


def stamps(seconds, start=START):
    return list(range(start, start + seconds * SECOND, MILLISECOND))


def capture(times, frames=(FRAME,)):
    return pcap((time, frames[n % len(frames)]) for n, time in enumerate(times))


def windows(rows):
    """(window, packets, marks) in the order of the output."""
    return [(row["window"], row["packets"], {mark for mark in ("late", "partial") if row.get(mark)})
            for row in rows]


def unmarked(times):
    counts = collections.Counter(time - time % SECOND for time in times)
    return [(stamp(start), count, set()) for start, count in sorted(counts.items())]


def merged(gale, folder, *files):
    for n, times in enumerate(files):
        (folder / f"{n}.pcap").write_bytes(capture(times, [FRAME + bytes(300)]))
    result = gale("flows", *folder.glob("*.pcap"), *EVERY_SECOND)
    return windows(support.json_lines(result.stdout)), result.stderr


@pytest.mark.parametrize("at", [0, 5000])
@pytest.mark.parametrize("length", [2, 999])
def test_a_short_run_far_ahead_closes_nothing(gale, tmp_path, at, length):
    times = stamps(20)
    times[at:at] = range(START + 10 * YEAR, START + 10 * YEAR + length)
    result = flows(gale, tmp_path, capture(times), *EVERY_SECOND, *on_lcores(3))
    assert windows(result.rows) == unmarked(times) and not result.stderr


def test_a_step_forward_is_no_fault(gale, tmp_path):
    times = stamps(10) + stamps(10, START + HOUR)
    result = flows(gale, tmp_path, capture(times), *EVERY_SECOND, *on_lcores(3))
    assert windows(result.rows) == unmarked(times) and not result.stderr


def test_steps_back_give_the_same_rows_however_they_are_read(gale, tmp_path):
    half = SECOND // 2
    times = stamps(10) + stamps(10, START - HOUR + half) + stamps(10, START - 2 * HOUR + half)
    content, outputs = capture(times, [FIRST, FRAME, LATER, FRAME]), []
    for encode, options in [(bytes, on_lcores(1)), (bytes, on_lcores(2)), (bytes, on_lcores(5)),
                            (gzip.compress, on_lcores(3)), (bytes, ("--loop", "1", *on_lcores(3))),
                            (bytes, ("--rate", "1000000")), (bytes, ("--filter", "port 1"))]:
        result = flows(gale, tmp_path, encode(content), *EVERY_SECOND, *options)
        assert "stepped back" in result.stderr
        outputs.append(sorted(result.stdout.splitlines()))
    assert all(output == outputs[0] for output in outputs)

    found = windows(result.rows)
    assert {row["sport"] for row in result.rows} == {1} and sum(n for _, n, _ in found) == 30_000
    assert sum(n for _, n, marks in found if "late" in marks) == 2 * 999
    for start in START - HOUR, START - 2 * HOUR:
        assert (stamp(start + SECOND), 501, {"partial"}) in found
        assert all((stamp(start + n * SECOND), 1000, set()) in found for n in range(2, 10))


def test_a_loop_leaves_stray_stamps_out_of_its_period(gale, tmp_path):
    times, strays = stamps(10), [START + YEAR, START + YEAR + 1]
    content = capture(times[:5000] + strays + times[5000:])
    result = flows(gale, tmp_path, content, *EVERY_SECOND, "--loop", "4", "--to", stamp(START + HOUR),
                   *on_lcores(2))
    found = windows(result.rows)
    assert [window for window, _, _ in found] == [stamp(START + n * SECOND) for n in range(40)]
    assert all(abs(count - 1000) <= 1 and not marks for _, count, marks in found)


def test_each_pass_of_a_loop_has_the_same_late_packets(gale, tmp_path):
    times = stamps(10)
    times[7000] = START
    rows = flows(gale, tmp_path, capture(times), *EVERY_SECOND, "--loop", "5", *on_lcores(2)).rows
    late = [row["window"] for row in rows if row.get("late")]
    assert late == [stamp(START + n * 10 * SECOND) for n in range(5)]


@pytest.mark.parametrize("at", [0, 3000])
@pytest.mark.parametrize("strays", [
    [START + YEAR] * 2, range(START + YEAR, START + YEAR + 999), [START + n * YEAR for n in (9, 2, 7, 3)],
], ids=["two", "many", "scattered"])
def test_strays_do_not_hold_up_their_file(gale, tmp_path, at, strays):
    one, two = stamps(10), stamps(10, START + 7)
    one[at:at] = strays
    assert merged(gale, tmp_path, one, two) == (unmarked(one + two), "")


def test_zero_stamps_do_not_hurry_their_file(gale, tmp_path):
    one, two = stamps(10), stamps(5, START + 200 * SECOND)
    two[::400] = [0] * len(two[::400])
    found, _ = merged(gale, tmp_path, one, two)
    assert [row for row in found if row[0] != stamp(0)] == unmarked(filter(None, one + two))


def test_sparse_files_are_merged_in_order(gale, tmp_path):
    files = [range(START + n * HOUR, START + 3000 * HOUR, 2 * HOUR) for n in (0, 1)]
    assert merged(gale, tmp_path, *files) == (unmarked([*files[0], *files[1]]), "")


def test_files_that_step_back_together_step_once(gale, tmp_path):
    files = [stamps(5, START + n) + stamps(10, START - HOUR + n) for n in (0, 7)]
    found, errors = merged(gale, tmp_path, *files)
    assert errors.count("stepped back") == 1
    assert found[-9:] == [(stamp(START - HOUR + n * SECOND), 2000, set()) for n in range(1, 10)]


def test_a_step_back_in_one_file_leaves_the_other_whole(gale, tmp_path):
    one, two = stamps(5) + stamps(5, START - HOUR), stamps(20, START + 7)
    found, errors = merged(gale, tmp_path, one, two)
    assert errors.count("stepped back") == 1 and sum(n for _, n, _ in found) == 30_000
    assert found[-12:] == unmarked(two)[-12:]
    assert (stamp(START - HOUR + 3 * SECOND), 1000, set()) in found


def test_a_capture_with_several_names_is_counted_once(gale, tmp_path):
    folder = tmp_path / "captures"
    folder.mkdir()
    original, copy = folder / "a.pcap", folder / "copy.pcap"
    for path in original, copy:
        path.write_bytes(capture(stamps(1)))
    (folder / "latest.pcap").symlink_to("a.pcap")
    os.link(original, folder / "hard.pcap")
    (folder / "again").symlink_to(".")
    (tmp_path / "other").symlink_to("captures")
    with original.open("rb") as stdin:
        (row,) = gale.rows("flows", folder, original, tmp_path / "other", "-", "--by", "none", stdin=stdin)
    assert row["packets"] == 2000


@pytest.mark.parametrize("options", [("--rate", "20000"), ("--loop", "999999", *on_lcores(3))])
def test_a_stop_marks_only_the_window_that_it_cuts(gale, tmp_path, options):
    (tmp_path / "in").write_bytes(capture(stamps(100)))
    process = gale.start("flows", tmp_path / "in", "--by", "none", "--every", "7s", *options)
    support.wait_until(lambda: process.output)
    assert "the totals are incomplete" in process.stop(how=signal.SIGINT).errors
    *whole, last = process.rows
    assert last["partial"] and not any(row.get("partial") for row in whole)
    assert all(row["packets"] == 7000 for row in whole[1:])


def test_the_ends_of_a_file_cut_nothing(gale, tmp_path):
    (tmp_path / "in").write_bytes(capture(stamps(1)))
    result = gale("flows", tmp_path / "in", "--every", "1s", "--by", "none")
    assert "partial" not in json.loads(result.stdout) and not result.stderr
