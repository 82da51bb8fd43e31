# SPDX-License-Identifier: BSD-3-Clause
"""What DPDK's EAL loads."""

import subprocess
from pathlib import Path

import pytest


@pytest.mark.parametrize("options, loads", [((), False), (("--eal=--no-hpet",), True)])
def test_without_a_device_drivers_are_loaded_only_for_eal_arguments(gale, wait_until, options, loads):
    # With --busy-poll, lcores start once EAL has.
    process = gale.start("run", "wordcount", "--set=input=-", "--busy-poll", *options, stdin=subprocess.PIPE)
    proc = Path("/proc", str(process.pid))

    def threads():
        return subprocess.run(["cat", *proc.glob("task/*/comm")], capture_output=True, text=True).stdout

    wait_until(lambda: "gale-lcore" in threads())
    assert ("librte_mempool_ring" in (proc / "maps").read_text()) == loads
