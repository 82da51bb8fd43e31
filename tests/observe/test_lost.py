# SPDX-License-Identifier: BSD-3-Clause
"""A run's losses are the same in the statistics, the verdict, `gale top` and the metrics."""

import json
import re
import subprocess
from urllib.request import urlopen

import pytest

from loads import serve, stats
from support import frame, write_pcap

LINES = '{"n": 1}\nnot JSON\nnor this\n'


def parsing(gale, unparsed="warn", **bolts):
    fields = {"type": "parse", "from": "lines", "fields": {"n": "u32"}, "unparsed": unparsed}
    return gale.topology({"name": "test", "spouts": {"lines": {"type": "lines", "input": "-"}},
                          "bolts": {"fields": fields, "out": {"type": "print", "from": "fields"}} | bolts})


def losses(found):
    assert found["lost"] == sum(loss["count"] for loss in found["losses"])
    return [(loss["where"], loss["cause"], loss["count"], loss["unit"]) for loss in found["losses"]]


def test_a_components_own_loss_is_in_every_view_and_outlasts_a_rebalance(gale):
    process, port = serve(gale, parsing(gale), stdin=subprocess.PIPE)
    process.feed(LINES)
    stats(gale, until=lambda found: found["lost"] == 2)
    gale("rebalance", "test", "fields=2")
    process.feed(LINES)
    found = stats(gale, until=lambda found: found["components"]["fields"]["counters"]["unparsed"] == 4 == found["lost"])
    assert losses(found) == [("fields", "could not be parsed", 4, "line")]
    assert found["bottleneck"]["summary"].startswith("fields lost 4 lines (could not be parsed) in the last minute.")
    assert re.search(r"fields +could not be parsed +4 +lines", gale("top", "test").stdout)
    metrics = urlopen(f"http://127.0.0.1:{port}/metrics").read().decode()
    assert 'gale_lost{topology="test",where="fields",cause="could not be parsed",unit="line"} 4\n' in metrics


@pytest.mark.parametrize("options", [
    {"unparsed": "skip"}, {"rest": {"type": "print", "from": {"component": "fields", "stream": "unparsed"}}}])
def test_lines_that_are_skipped_or_passed_on_are_not_lost(gale, tmp_path, options):
    gale("run", parsing(gale, **options), "--stats", tmp_path / "stats", input=LINES)
    found = json.loads((tmp_path / "stats").read_text())
    assert found["components"]["fields"]["counters"]["unparsed"] == 2 and losses(found) == []


def test_packets_beyond_a_files_size_are_lost(gale, tmp_path):
    path = write_pcap(tmp_path / "in.pcap", [(n, frame(payload=bytes(958))) for n in range(100)])
    topology = gale.topology({"spouts": {"wire": {"type": "packets", "input": str(path)}}, "bolts": {
        "keep": {"type": "pcap", "from": "wire", "file": str(tmp_path / "out.pcap"), "max_size": "50KiB"}}})
    found = json.loads(gale("run", topology, "--stats", "-").stdout)
    written = found["components"]["keep"]["counters"]["written"]
    assert 0 < written < 100 and losses(found) == [("keep", "beyond max_size", 100 - written, "packet")]
