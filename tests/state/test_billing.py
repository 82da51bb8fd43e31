# SPDX-License-Identifier: BSD-3-Clause
"""The shipped topology `billing`, against a model that lists every sample."""

import collections
import datetime
import random
import zoneinfo

import pytest

from support import frame, write_pcap
from test_aggregate import SECOND, cores
from test_functions import nearest_rank, stamp

ZONE = "Europe/Berlin"
SAMPLE = 300
MARCH, APRIL = (int(datetime.datetime(2024, month, 1, tzinfo=zoneinfo.ZoneInfo(ZONE)).timestamp()) for month in (3, 4))
CUSTOMERS = {"10.1.0.1": "steady", "10.1.9.1": "steady", "10.2.0.1": "bursty", "10.3.0.1": "newcomer"}
OUTSIDE = "203.0.113.9"


def traffic(start, end):
    """Packets as (second, source, destination, bytes). The newcomer's begin in the last 4% of March."""
    chance, packets = random.Random(1), []
    for sample in range(start, end, SAMPLE):
        packets.append((sample, OUTSIDE, OUTSIDE, 40))
        if sample >= start + 20 * SAMPLE:
            packets.append((sample + 1, OUTSIDE, chance.choice(["10.1.0.1", "10.1.9.1"]), chance.randrange(28, 90)))
            packets.append((sample + 2, "10.1.0.1", OUTSIDE, chance.randrange(28, 190)))
        if chance.random() < 0.03:
            packets.append((sample + 3, "10.2.0.1", "10.1.0.1", 1500))
        if sample >= APRIL - 350 * SAMPLE:
            packets.append((sample + 299, OUTSIDE, "10.3.0.1", 300))
    return packets


def model(packets):
    bits = collections.Counter()
    for second, source, destination, size in packets:
        bits[CUSTOMERS.get(source), "out", second // SAMPLE * SAMPLE] += 8 * size
        bits[CUSTOMERS.get(destination), "in", second // SAMPLE * SAMPLE] += 8 * size
    rows = []
    for month, end in (MARCH, APRIL), (APRIL, 2 * APRIL):
        samples = range(max(month, packets[0][0]), min(end, packets[-1][0] + 1), SAMPLE)
        for customer in sorted(set(CUSTOMERS.values())):
            rates = {way: [bits[customer, way, sample] / SAMPLE for sample in samples] for way in ("in", "out")}
            if any(rates["in"] + rates["out"]):
                bill = {f"bps_{way}": nearest_rank(values, 95) for way, values in rates.items()}
                rows.append({"window": stamp(month), "customer": customer, "samples": len(samples)} | bill)
                rows[-1]["billed"] = max(bill.values())
    return rows


@pytest.fixture
def bill(gale, root, tmp_path):
    def run(packets, lcores):
        frames = {packet[1:]: None for packet in packets}
        frames = {(src, dst, size): frame(src, dst, payload=bytes(size - 28)) for src, dst, size in frames}
        capture = write_pcap(tmp_path / "in.pcap", [(packet[0] * SECOND, frames[packet[1:]]) for packet in packets])
        table = tmp_path / "customers.csv"
        table.write_text("prefix,customer\n" + "".join(f"{ip[:-1]}0/24,{name}\n" for ip, name in CUSTOMERS.items()))
        settings = (f"--set={setting}" for setting in (f"input={capture}", f"customers={table}", f"time_zone={ZONE}"))
        rows = gale.rows("run", root / "apps" / "topologies" / "billing.yaml", *settings, *cores(lcores))
        return sorted(rows, key=lambda row: (row["window"], row["customer"]))

    return run


@pytest.mark.parametrize("lcores", [1, 2, 4])
def test_a_whole_month_and_the_start_of_the_next(bill, lcores):
    packets = traffic(MARCH, APRIL + 86400)
    rows = bill(packets, lcores)
    assert rows == model(packets)
    # The clocks go forward in March, which takes twelve samples away.
    march = [(row["customer"], row["samples"], row["billed"] > 0) for row in rows[:3]]
    assert march == [("bursty", 8916, False), ("newcomer", 8916, False), ("steady", 8916, True)]


def test_part_of_a_month_has_only_the_samples_that_it_covers(bill):
    packets = traffic(MARCH + 5 * 86400, MARCH + 6 * 86400)
    stray = (MARCH + 20 * 86400, OUTSIDE, OUTSIDE, 40)
    late = (MARCH, OUTSIDE, "10.2.0.1", 1500)
    rows = bill(packets[:400] + [stray] + packets[400:500] + [late] + packets[500:], 2)
    assert rows == model(packets)
    assert {row["samples"] for row in rows} == {288}
