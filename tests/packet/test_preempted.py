# SPDX-License-Identifier: BSD-3-Clause
"""Tasks that lose their CPU while they share the reading of a file."""

import collections
import os

import pytest

from crafted import START
from support import frame, write_pcap

FLOWS, ROUNDS = 500, 100


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    """It has over 500 chunks, and takes many time slices to read."""
    frames = [frame(sport=10000 + n, payload=bytes(1400)) for n in range(FLOWS)]
    packets = ((START + 1000 * n, frames[n % FLOWS]) for n in range(FLOWS * ROUNDS))
    path = write_pcap(tmp_path_factory.mktemp("preempted") / "in.pcap", packets)
    yield path
    path.unlink()


@pytest.mark.parametrize("command", ["flows", "connections"])
def test_every_packet_counts_once(gale, capture, command):
    cpus = sorted(os.sched_getaffinity(0))
    # Three lcores preempt each other on one CPU, and the fourth does not wait for them.
    cores = ",".join(map(str, 3 * cpus[:1] + cpus[-1:]))
    for _ in range(3):
        packets = collections.Counter()
        for row in gale.rows(command, capture, "--cores", cores):
            packets[row["sport"]] += row["packets"]
        assert packets == {10000 + n: ROUNDS for n in range(FLOWS)}
