# SPDX-License-Identifier: BSD-3-Clause
"""gale summary on routers' exports."""

from exporters import T0, Exporter, record, sample, sflow, write_exports
from support import frame


def test_records_and_samples(gale, tmp_path):
    records = Exporter().flows(record(T0 - 30, T0, packets=30, size=3000), record(dst="10.0.0.3", sport=22))
    capture = write_exports(tmp_path / "in.pcap", [records, sflow(sample(frame(dport=53), rate=10))])
    (result,) = gale.rows("summary", "--exports", capture)
    assert result["totals"] == {"records": 3, "packets": 41, "bytes": 3380, "exporters": 2, "hosts": 3, "conversations": 2}
    assert [(row["proto"], row["port"], row["bytes"]) for row in result["services"]] == [(6, 80, 3000), (17, 53, 280), (6, 22, 100)]
    assert sum(step["bytes"] for step in result["chart"]["steps"]) == 3380 and len(result["chart"]["steps"]) == 4
    assert (result["seconds"], result["odd"]) == (30, {"scaled": 1})
    page = gale("summary", "--exports", capture, "--format", "table").stdout
    assert "3 records, 41 IP packets" in page
