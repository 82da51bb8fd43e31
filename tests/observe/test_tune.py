# SPDX-License-Identifier: BSD-3-Clause
"""`gale tune`. How close it comes to the best placement is measured by perf/cases/observe.py."""

import json
import socket

import pytest

from loads import FIRST, chain, final_stats, two_cpus


def tune(gale, topology, output, *options, **keywords):
    """Each input here is short, and ends its trials."""
    return gale("tune", topology, "--output", output, "--trial", "30s", *options, **keywords)


@two_cpus
def test_the_file_follows_the_verdict(gale, tmp_path):
    slow = {"delay": "1ms", "sleep": True, "pin": FIRST}
    topology = chain(gale, {"pin": FIRST, "tuples": 64 * 8, "batch": 64}, first=slow, second=slow)
    result = tune(gale, topology, output := tmp_path / "placement.json")
    placement = json.loads(output.read_text())["placement"]
    labels = [line.split()[0] for line in result.stdout.splitlines()[1:3]]
    if "Nothing beats" in result.stdout:  # as it should say on a machine too loaded to tell
        assert labels == ["before", "best"] and placement == dict.fromkeys(placement, [FIRST])
    else:
        assert labels == ["before", "after"] and placement != dict.fromkeys(placement, [FIRST])
    found = final_stats(gale, topology, "--placement", output)
    assert {task["component"]: [task["cpu"]] for task in found["tasks"]} == placement


def test_it_says_when_nothing_is_better(gale, tmp_path):
    topology = chain(gale, {"rate": 100_000, "tuples": 1000}, work={})
    result = tune(gale, topology, output := tmp_path / "out.json", "--cores", FIRST, "--goal", "p999")
    assert "Nothing beats the default" in result.stdout and "p99.9" in result.stdout
    assert json.loads(output.read_text())["placement"] == {"numbers": [FIRST], "work": [FIRST]}


def test_trials_send_and_write_nothing(gale, tmp_path):
    (kept := tmp_path / "rows.json").write_text("yesterday's")
    with socket.create_server(("127.0.0.1", 0)) as hook:
        url = f"http://127.0.0.1:{hook.getsockname()[1]}/"
        topology = chain(
            gale,
            {"tuples": 1000},
            post={"type": "webhook", "url": url},
            save={"type": "print", "from": "numbers", "file": kept},
            show={"type": "print", "from": "numbers"},
        )
        result = tune(gale, topology, tmp_path / "out.json", "--cores", FIRST)
        hook.setblocking(False)
        with pytest.raises(BlockingIOError):
            hook.accept()
    assert kept.read_text() == "yesterday's" and "value" not in result.stdout
    assert result.stderr.count("discarding in trials") == 2


def test_a_consuming_spout_is_refused(gale, tmp_path, free_port):
    topology = gale.topology({
        "spouts": {"queue": {"type": "redis", "redis": f"127.0.0.1:{free_port()}", "lists": "jobs"}},
        "bolts": {"out": {"type": "print", "from": "queue"}},
    })
    result = tune(gale, topology, output := tmp_path / "out.json", status=2)
    assert "queue: trials would consume its input" in result.stderr and not output.exists()


def test_a_failing_trial_is_reported_and_keeps_the_old_file(gale, tmp_path):
    topology = gale.topology({
        "spouts": {"text": {"type": "lines", "input": tmp_path / "absent.txt"}},
        "bolts": {"out": {"type": "print", "from": "text"}},
    })
    old = '{"version": 1, "placement": {"text": [0]}}'
    (output := tmp_path / "out.json").write_text(old)
    result = tune(gale, topology, output, status=None)
    assert result.returncode and "absent.txt" in result.stderr and output.read_text() == old
