# SPDX-License-Identifier: BSD-3-Clause
"""Many lcores stay inside the memory budget, and the default number follows the cgroup's quota."""

import json
import os
import re
import struct
import subprocess
from pathlib import Path

import pytest
from support import frame, json_lines, pcap_header, pcap_record

CPUS = sorted(os.sched_getaffinity(0))
MB = 1 << 20
UNCOUNTED = 12 * MB
FLOWS = ("--by", "src", "--every", "1s", "--top", "3")


def cores(count):
    return ("--cores", ",".join(str(CPUS[i % len(CPUS)]) for i in range(count)))


def write_capture(path, packets):
    """A thousand packets a second, so that every edge carries many short batches."""
    frames = [frame(src=f"10.0.{i >> 8}.{i & 255}") for i in range(1999)]
    with open(path, "wb") as file:
        file.write(pcap_header())
        file.writelines(pcap_record(10**18 + i * 10**6, frames[i * i % 1999]) for i in range(packets))
    return path


def measure(gale, tmp_path, *arguments):
    """The output and the peak of resident memory. GNU time keeps pytest's own peak out of it."""
    peak = tmp_path / "peak"
    command = ["/usr/bin/time", "--format=%M", "--output", peak, *gale.command(*arguments)]
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return output, int(peak.read_text()) << 10


@pytest.mark.parametrize("packets, lcores, budget", [
    (300_000, 16, 48 * MB),
    pytest.param(6_000_000, 64, 320 * MB, marks=pytest.mark.slow),
])
def test_many_lcores_stay_inside_the_budget(gale, tmp_path, packets, lcores, budget):
    capture = write_capture(tmp_path / "in.pcap", packets)
    expected, program = measure(gale, tmp_path, "flows", capture, *FLOWS, *cores(1))
    output, peak = measure(gale, tmp_path, "flows", capture, *FLOWS, *cores(lcores), "--memory", budget)
    assert output == expected and len(json_lines(output)) == 3 * packets // 1000
    assert peak < program + budget + UNCOUNTED


def test_text_on_many_lcores_stays_inside_the_budget(gale, tmp_path):
    text = tmp_path / "in.txt"
    text.write_text(("x" * 100 + " " + "y" * 100 + "\n") * 400_000)
    arguments = ("run", "wordcount", "--set", f"input={text}", "--memory", 32 * MB)
    _, program = measure(gale, tmp_path, *arguments[:3], "input=/dev/null", *cores(1))
    output, peak = measure(gale, tmp_path, *arguments, *cores(16))
    assert [row["count"] for row in json_lines(output)] == [400_000] * 2
    assert peak < program + 32 * MB + UNCOUNTED


def write_flows(path, count):
    """Each packet is a flow of its own, a microsecond after the last."""
    record = pcap_record(0, frame())
    with open(path, "wb") as file:
        file.write(pcap_header())
        file.writelines(struct.pack("<II", 10**9, 1000 * i) + record[8:42] + struct.pack(">I", i) + record[46:]
                        for i in range(count))
    return path


def test_the_queues_of_many_sinks_stay_inside_the_budget(gale, tmp_path):
    capture = write_flows(tmp_path / "in.pcap", 100_000)
    _, program = measure(gale, tmp_path, "connections", write_flows(tmp_path / "one.pcap", 1), *cores(1))
    output, peak = measure(gale, tmp_path, "connections", capture, *cores(24), "--memory", 64 * MB)
    assert output.count("\n") == 100_000
    assert peak < program + 64 * MB + UNCOUNTED


def test_a_budget_that_buffers_have_used_up_is_blamed_on_them(gale, tmp_path):
    capture = write_flows(tmp_path / "in.pcap", 400_000)
    few, many = (gale("flows", capture, *cores(n), "--memory", "16M", status=1).stderr for n in (1, 16))
    assert "raise --memory or group by fewer keys" in few
    assert re.search("of which buffers take .* use fewer cores", many)


def test_buffers_that_cannot_fit_are_refused_at_once(gale, tmp_path):
    capture = write_capture(tmp_path / "in.pcap", 10)
    refused = gale("flows", capture, *FLOWS, *cores(64), "--memory", "16M", status=2)
    assert re.search(r"the buffers of \d+ tasks and their edges need .* raise --memory", refused.stderr)
    assert len(gale.rows("flows", capture, *FLOWS, *cores(4), "--memory", "1M")) == 3


def test_overlapping_captures_count_against_the_budget(gale, tmp_path):
    content = write_capture(tmp_path / "in.pcap", 3000).read_bytes()
    (tmp_path / "many").mkdir()
    for i in range(60):
        (tmp_path / "many" / f"{i}.pcap").write_bytes(content)
    arguments = ("flows", tmp_path / "many", "--by", "none", *cores(2), "--memory")
    assert "captures overlap in time" in gale(*arguments, "4M", status=1).stderr
    assert gale.rows(*arguments, "64M")[0]["packets"] == 180_000


@pytest.mark.skipif(len(CPUS) < 2, reason="one CPU leaves no choice")
@pytest.mark.parametrize("group, files, options, lcores", [
    ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "50000 100000"}, [], 1),
    ("0::/a/b", {"a/b/cpu.max": "150000 100000", "cpu.max": "800000 100000"}, [], 2),
    ("0::/", {"cpu.max": "150000 100000"}, ["--busy-poll"], 1),
    ("0::/", {"cpu.max": "50000 100000"}, cores(2), 2),
    ("3:cpu,cpuacct:/host/only", {"cpu/cpu.cfs_quota_us": "20000", "cpu/cpu.cfs_period_us": "20000"}, [], 1),
    ("3:cpuset:/\n2:cpu:/a", {"cpu/a/cpu.cfs_quota_us": "-1", "cpu/a/cpu.cfs_period_us": "100000"}, [], 2),
])
def test_the_default_lcores_fit_the_cgroups_quota(gale, root, tmp_path, group, files, options, lcores):
    for name, text in files.items():
        (tmp_path / "fs" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "fs" / name).write_text(text + "\n")
    (tmp_path / "cgroup").write_text(group + "\n")
    script = 'mount --bind fs /sys/fs/cgroup && mount --bind cgroup /proc/$$/cgroup && exec "$@"'
    command = gale.command("flows", write_capture(tmp_path / "in.pcap", 10), "--stats", "stats.json", *options)
    subprocess.run(["taskset", "-c", f"{CPUS[0]},{CPUS[1]}", "unshare", "--mount", "sh", "-c", script, "-", *command],
                   check=True, cwd=tmp_path, capture_output=True)
    assert len(json.loads((tmp_path / "stats.json").read_text())["lcores"]) == lcores


def test_an_lcore_without_tasks_sleeps_even_with_busy_poll(gale, wait_until):
    topology = gale.topology({"spouts": {"lines": {"type": "lines", "input": "-", "parallelism": 1}},
                              "bolts": {"out": {"type": "print", "from": "lines"}}})
    run = gale.start("run", topology, "--name", "spare", "--busy-poll", *cores(2), stdin=subprocess.PIPE)

    def sleepers():
        threads = [path for path in Path(f"/proc/{run.pid}/task").iterdir()
                   if (path / "comm").read_text().startswith("gale-lcore")]
        return sorted((path / "stat").read_text().split()[2] for path in threads)

    wait_until(lambda: sleepers() == ["R", "S"], "one lcore to poll and the other to sleep")
    run.feed(b"still here\n")
    run.stdin.close()
    assert run.finish().rows == [{"text": "still here"}]


def test_a_rebalance_that_cannot_fit_is_refused(gale, wait_until):
    topology = gale.topology({"spouts": {"lines": {"type": "lines", "input": "-", "parallelism": 1}}, "bolts": {
        "some": {"type": "filter", "from": [{"component": "lines", "grouping": "shuffle"}], "where": "true"},
        "total": {"type": "aggregate", "from": "some"},
        "out": {"type": "print", "from": "total"},
    }})
    run = gale.start("run", topology, "--name", "tight", "--memory", "8M", stdin=subprocess.PIPE)
    wait_until(lambda: "tight" in gale("list").stdout)
    assert "do not fit in --memory" in gale("rebalance", "tight", "some=500", status=1).stderr
    gale("rebalance", "tight", "some=4")
    run.feed(b"one\ntwo\n")
    run.stdin.close()
    assert run.finish().rows == [{"count": 2}]
