# SPDX-License-Identifier: BSD-3-Clause
"""Topologies of perf/loads.c's components, whose costs are known, and ways to watch them."""

import json
import os

import pytest

from support import BUILD, free_port, wait_until

CPUS = sorted(os.sched_getaffinity(0))[:2]
FIRST, LAST = CPUS[0], CPUS[-1]
two_cpus = pytest.mark.skipif(len(CPUS) < 2, reason="it needs two CPUs")


def chain(gale, spout, name="test", **bolts):
    """A topology file: the spout `numbers`, then each bolt, by default a load, behind the last."""
    previous, written = "numbers", {}
    for bolt, options in bolts.items():
        written[bolt] = {"type": "load", "from": previous} | options
        previous = bolt
    return gale.topology({
        "name": name,
        "cores": ",".join(map(str, CPUS)),
        "plugins": [BUILD / "perf" / "loads.so"],
        "spouts": {"numbers": {"type": "counter"} | spout},
        "bolts": written,
    })


def trickle(gale, name="test", **options):
    return chain(gale, {"rate": 10_000, "batch": 10}, name, work=options)


def serve(gale, topology, *arguments, port=None, **options):
    """Starts a run with --http, and returns its process and port."""
    port = port or free_port()
    process = gale.start("run", topology, *arguments, "--http", port, **options)
    wait_until(lambda: f"serving http://127.0.0.1:{port}/" in process.errors)
    return process, port


def final_stats(gale, topology, *options):
    return json.loads(gale("run", topology, "--stats", "-", *options).stdout)


def stats(gale, name="test", until=lambda stats: True):
    """The statistics of a topology, once it runs and they meet the condition."""

    def attempt():
        result = gale("stats", name, status=None)
        return result.returncode == 0 and until(found := json.loads(result.stdout)) and found

    return wait_until(attempt, f"the statistics of {name}")


def task(stats, name):
    return next(task for task in stats["tasks"] if task["name"] == name)


def lcore(stats, cpu):
    return next(lcore for lcore in stats["lcores"] if lcore["cpu"] == cpu)
