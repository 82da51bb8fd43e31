# SPDX-License-Identifier: BSD-3-Clause
"""How many tasks count the flows of a capture, and what their first stage keeps."""

import json
import os
import subprocess

import pytest
from crafted import on_lcores

pytestmark = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="it needs two CPUs")


def traffic(build, path, *options):
    subprocess.run([build / "perf" / "gale-traffic", path, *map(str, options)], check=True)
    return path


def count(gale, capture, *options):
    """The sorted lines of the output, and the statistics of the tasks by name."""
    stats = capture.with_suffix(".json")
    lines = gale("flows", capture, "--stats", stats, *options).stdout.splitlines()
    return sorted(lines), {task["name"]: task for task in json.loads(stats.read_text())["tasks"]}


@pytest.mark.parametrize("window", [(), ("--every", "500ms")])
def test_short_flows_are_sent_on_early_and_counted_exactly(gale, build, tmp_path, window):
    capture = traffic(build, tmp_path / "short.pcap", "--packets", 600_000, "--flows", 50, "--skew", 0, "--churn", 0.2)
    expected, _ = count(gale, capture, *window, *on_lcores(1))
    assert len(expected) > 90_000
    lines, tasks = count(gale, capture, *window, *on_lcores(2))
    assert lines == expected
    assert sum(tasks[f"flows.partial:{index}"]["emitted"] for index in range(2)) < 1.3 * len(expected)


def test_sparse_windows_have_one_task_unless_the_cores_are_chosen(gale, build, tmp_path):
    capture = traffic(build, tmp_path / "sparse.pcap", "--packets", 20_000, "--rate", 10)
    lines, tasks = count(gale, capture, "--every", "1s")
    assert [name for name in tasks if name.startswith("flows")] == ["flows:0"]
    chosen, tasks = count(gale, capture, "--every", "1s", *on_lcores(2))
    assert "flows.partial:1" in tasks and chosen == lines
    assert "flows.partial:1" in count(gale, capture, "--every", "5m")[1]
