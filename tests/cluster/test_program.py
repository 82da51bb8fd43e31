# SPDX-License-Identifier: BSD-3-Clause
"""The cluster is a program of its own, which `gale` runs in its place."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from support import BUILD, wait_until

CLUSTER_LIBRARIES = re.compile("libzookeeper|libarchive|libicu")


def output_of(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_only_the_cluster_loads_its_libraries():
    assert "libzookeeper" in output_of("ldd", BUILD / "gale-cluster")
    for file in ["gale", "libgale.so", *(plugin.name for plugin in BUILD.glob("gale-*.so"))]:
        assert not CLUSTER_LIBRARIES.findall(output_of("ldd", BUILD / file)), file


@pytest.mark.parametrize("verb", ["--help", "manual", "completion"])
def test_both_programs_describe_the_same_verbs(gale, verb):
    text = gale(verb).stdout
    assert "supervisor" in text
    assert text == output_of(BUILD / "gale-cluster", verb)


def test_the_cluster_takes_over_the_process(gale):
    # Loading the key waits for its standard input, which keeps the process there to be seen.
    options = ["--zookeeper", "127.0.0.1:1", "--key", "/dev/stdin"]
    process = gale.start("list", *options, stdin=subprocess.PIPE)
    program = Path(f"/proc/{process.pid}/exe")
    wait_until(lambda: program.resolve().name == "gale-cluster", "the exec")
    process.finish(1)
    assert "gale list: /dev/stdin is not a cluster key" in process.errors


def test_a_missing_program_is_named(gale, tmp_path):
    gale.path = shutil.copy(gale.path, tmp_path)
    result = gale("keygen", tmp_path / "key", status=None)
    if result.returncode == 0:
        pytest.skip("gale-cluster is installed on this machine")
    assert result.returncode == 1
    assert re.search(r"needs the program /\S+/gale-cluster, .*No such file", result.stderr)
    assert "Usage: gale nimbus" in gale("nimbus", "--help").stdout
