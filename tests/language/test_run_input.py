# SPDX-License-Identifier: BSD-3-Clause
"""gale run with INPUT and --format, the list of shipped topologies, and each one's help."""

import pytest

from support import ROOT, frame, write_pcap

SHIPPED = sorted(path.stem for path in (ROOT / "apps" / "topologies").glob("*.yaml"))


@pytest.fixture
def capture(tmp_path):
    (tmp_path / "folder").mkdir()
    return write_pcap(tmp_path / "folder/a.pcap", [(10**18, frame()), (10**18, frame(src="10.0.0.9", proto=6))])


def test_input_is_given_as_to_flows(gale, capture):
    expected = gale.rows("run", "talkers", "--set", f"input={capture}")
    assert [row["bytes"] for row in expected] == [40, 28]
    assert gale.rows("run", "talkers", capture) == expected
    assert "is valid" in gale("check", "talkers", capture, "--filter", "udp").stdout
    assert gale.rows("run", "talkers", "-", input=capture.read_bytes()) == expected
    assert gale.rows("run", "talkers", capture.parent) == expected
    lines = gale("run", "talkers", capture, "--filter", "udp", "--format", "csv").stdout.splitlines()
    assert lines == ["window,src,packets,bytes,mark", "2001-09-09T01:46:40.000000000Z,10.0.0.1,1,28,"]


def test_a_file_of_ones_own(gale, capture, tmp_path):
    out = {"type": "print", "from": "wire", "fields": ["bytes"], "format": "json"}
    path = gale.topology(
        {
            "description": "Sizes.",
            "parameters": {"input": None, "log": {"help": "where to keep them"}},
            "spouts": {"wire": {"type": "packets", "input": "${input}"}},
            "bolts": {"out": out, "log": out | {"file": "${log}"}},
        }
    )
    run = ["run", path, capture, f"--set=log={tmp_path}/log"]
    assert gale(*run, "--format", "csv").stdout.split() == ["bytes", "28", "40"]
    assert (tmp_path / "log").read_text() == '{"bytes":28}\n{"bytes":40}\n'
    assert 'no parameter "filter"' in gale(*run, "--filter", "udp", status=2).stderr
    assert "give --set log=VALUE" in gale(*run[:3], status=2).stderr
    assert "where to keep them; required" in gale("run", path, "--help").stdout


def test_shipped_topologies_describe_themselves(gale):
    listings = gale("run", "--help").stdout, gale("run", status=2).stderr
    for name in SHIPPED:
        assert all(f"\n  {name} " in listing for listing in listings)
        assert f"Examples:\n  gale run {name} " in gale("run", name, "--help").stdout
    assert "window; 1s unless given" in gale("run", "talkers", "--help").stdout
    assert 'did you mean "talkers"' in gale("run", "talker", status=2).stderr
