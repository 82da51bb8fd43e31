# SPDX-License-Identifier: BSD-3-Clause
"""When Gale starts EAL, and how it runs in a program that already has."""

import os
import subprocess
from pathlib import Path

import pytest

import support


@pytest.mark.parametrize("options, loads", [((), False), (("--eal=--no-hpet",), True)])
def test_without_a_device_drivers_are_loaded_only_for_eal_arguments(gale, wait_until, options, loads):
    process = gale.start("run", "wordcount", "--set=input=-", "--busy-poll", *options, stdin=subprocess.PIPE)
    proc = Path("/proc", str(process.pid))

    def threads():
        return subprocess.run(["cat", *proc.glob("task/*/comm")], capture_output=True, text=True).stdout

    wait_until(lambda: "gale-lcore" in threads())
    assert ("librte_mempool_ring" in (proc / "maps").read_text()) == loads
    assert any(name in threads() for name in ("eal-intr", "dpdk-intr")) == loads  # renamed in DPDK 23.11


@pytest.fixture
def embed(build, tmp_path):
    """Runs the example that starts EAL itself, with three lcores on this test's CPUs."""
    capture = tmp_path / "in.pcap"
    support.write_pcap(capture, [(n, support.frame(sport=n)) for n in range(1000)])
    cpus = sorted(os.sched_getaffinity(0))
    eal = ["--no-huge", "--no-pci", "--no-shconf", "--no-telemetry", "--log-level=*:error"]
    eal.append(f"--lcores=0@{cpus[0]},3@{cpus[-1]},5@{cpus[0]}")
    command = [build / "apps" / "examples" / "embed", *eal, "--"]
    return lambda lcores: subprocess.run([*command, lcores, capture], capture_output=True, text=True, timeout=60)


@pytest.mark.parametrize("lcore", ["3", "5"])
def test_a_dpdk_program_lends_the_lcores_that_it_names(embed, lcore):
    result = embed(lcore)
    assert result.returncode == 0, result.stderr
    totals = {id: (1000, 28000) if id == lcore else (0, 0) for id in "035"}
    assert result.stdout.splitlines() == [f"lcore {id}: {n} packets, {size} bytes" for id, (n, size) in totals.items()]


@pytest.mark.parametrize(
    "lcores, cause",
    [("0", "0 is not one of EAL's worker"), ("4", "4 is not one"), ("900", "900 is not one"), ("3,3", "busy")],
)
def test_only_idle_worker_lcores_can_be_lent(embed, lcores, cause):
    result = embed(lcores)
    assert result.returncode == 1 and cause in result.stderr
