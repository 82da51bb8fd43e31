# SPDX-License-Identifier: BSD-3-Clause
"""Each kind of plugin that gale new starts builds, passes its own test and runs."""

import os
import shutil
import subprocess

import pytest

from support import PATIENCE, blocks, frame, wait_until, write_pcap


@pytest.fixture
def new(gale, tmp_path):
    def start(kind):
        gale("new", tmp_path / kind, "--kind", kind)
        assert "passed" in subprocess.check_output(["make", "-C", tmp_path / kind, "test", "CFLAGS=-Wall -Werror"], text=True)
        return tmp_path / kind / "topology.yaml"

    return start


def test_a_bolts_test_can_fail(new):
    folder = new("bolt").parent
    (folder / "bolt.c").write_text((folder / "bolt.c").read_text().replace(": 255) - ttl", ": 254) - ttl"))
    result = subprocess.run(["make", "-B", "-C", folder, "test"], capture_output=True, text=True)
    assert result.returncode and "2001:db8::1,4" in result.stdout


def test_a_keyed_bolt_goes_on_from_its_state(gale, new, tmp_path):
    nearer = frame()[:22] + bytes([60]) + frame()[23:]
    run = ["run", new("keyed"), write_pcap(tmp_path / "in.pcap", [(0, frame())]), f"--state={tmp_path}/state"]
    assert gale.rows(*run) == []
    write_pcap(tmp_path / "in.pcap", [(0, frame()), (1, nearer)])
    assert gale.rows(*run) == [{"src": "10.0.0.1", "was": 64, "ttl": 60}]


def test_a_spout_runs_until_it_is_stopped(gale, new, tmp_path):
    (tmp_path / "reading").write_text("7\n")
    process = gale.start("run", new("spout"), tmp_path / "reading", "--set=every=10ms", f"--state={tmp_path}/state")
    wait_until(lambda: len(process.rows) >= 3)
    assert {row["text"] for row in process.stop().rows} == {"7"}


@pytest.mark.slow
def test_the_guide(root, build, tmp_path):
    if not (shutil.which("gdb") and shutil.which("jq")):
        pytest.skip("the guide needs gdb and jq")
    guide = root / "docs/guides/components.md"
    shell = ["setarch", "-R", "bash", "-e", "-c", "".join(blocks(guide, "sh"))]
    environment = os.environ | {"PATH": f"{build}:{os.environ['PATH']}"}
    output = subprocess.check_output(shell, cwd=tmp_path, env=environment, text=True, timeout=PATIENCE)
    assert all(shown in output for shown in blocks(guide, "json")) and "$2 = 57" in output
