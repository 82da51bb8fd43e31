# SPDX-License-Identifier: BSD-3-Clause
"""The README's own commands, and the output that it shows."""

import re
import shlex
import subprocess

from support import PATIENCE, blocks, frame, write_pcap


def test_the_first_screen_shows_what_the_command_prints(root, build, tmp_path):
    command, *shown = blocks(root / "README.md", "console")[0].splitlines()
    subprocess.check_call([build / "perf/gale-traffic", tmp_path / "traffic.pcap", "--packets", "3000000"])
    on_a_terminal = ["script", "-qec", f"{shlex.quote(str(build))}/{command[2:]} 2>/dev/null", "/dev/null"]
    printed = subprocess.check_output(on_a_terminal, cwd=tmp_path, text=True, timeout=PATIENCE, stdin=subprocess.DEVNULL)
    assert re.sub(r"\x1b\[\d*m", "", printed).splitlines() == shown


def test_the_topology_finds_a_scanner(gale, root, tmp_path):
    packets = [(10**18, frame(src="192.0.2.1", dst=f"10.0.0.{host}")) for host in range(101)]
    topology = gale.topology(blocks(root / "README.md", "yaml")[0])
    rows = gale.rows("run", topology, "--set", f"input={write_pcap(tmp_path / 'in.pcap', packets)}")
    assert [(row["src"], row["peers"]) for row in rows] == [("192.0.2.1", 101)]
