# SPDX-License-Identifier: BSD-3-Clause
"""ddos on flow records, whose flags are those of all their packets, and whose counts may be scaled up."""

from exporters import BASIC, PROTO, SRC, T0, Exporter, record, sample, sflow, write_exports
from support import frame

FLAGS, SYN, CONNECTION = 6, 0x02, 0x1B


def alarms(gale, tmp_path, datagrams):
    rows = gale.rows("run", "ddos", "--exports", write_exports(tmp_path / "in.pcap", datagrams), f"--set=samples={tmp_path}/sample")
    assert not (tmp_path / "sample").exists()
    return sorted((row["dst"], row["kind"], row["pps"], row["sources"]) for row in rows if row["raised"])


def test_records_count_at_their_own_rates(gale, tmp_path):
    def flow(dst, pps, size, more, sport=1000):
        return record(T0, T0 + 60, 60 * pps, 60 * pps * size, sport, dst, more)

    exporter = Exporter()
    template = exporter.template(BASIC | {FLAGS: 1})
    flows = exporter.data(
        flow("10.0.1.1", 9000, 40, {FLAGS: SYN}),
        flow("10.0.1.1", 3000, 40, {FLAGS: SYN, SRC: "10.0.0.9"}),
        flow("10.0.2.1", 50_000, 1000, {FLAGS: CONNECTION}),
        flow("10.0.3.1", 10_000, 1400, {PROTO: 17}, sport=53),
    )
    assert alarms(gale, tmp_path, [exporter.message(template, flows, at=T0 + 60)]) == [
        ("10.0.1.1", "syn_flood", 12_000, "10.0.0.1 (75%), 10.0.0.9 (25%)"),
        ("10.0.3.1", "amplification", 10_000, "10.0.0.1 (100%)"),
    ]


def test_a_few_sampled_syns_are_no_flood(gale, tmp_path):
    few, many = (sample(frame(dst=dst, proto=6, flags=SYN), rate=8000) for dst in ("10.0.1.1", "10.0.2.1"))
    datagrams = [sflow(*[few] * 2, *[many] * 11, at=T0 + n, sequence=n) for n in range(5)]
    assert alarms(gale, tmp_path, datagrams) == [("10.0.2.1", "syn_flood", 88_000, "10.0.0.1 (100%)")]
