# SPDX-License-Identifier: BSD-3-Clause
"""Seeded series of pauses, crashes, restarts and rebalances, each begun while the last goes on."""

import random

import pytest

from jobs import assert_whole, disturb, start_there_and_back, submit_pipeline

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("seed", range(3))
def test_every_tracked_message_arrives(cluster, stream, seed):
    chance = random.Random(seed)
    submit_pipeline(cluster.up("abc", nimbuses=2), drain="1h")
    disturb(cluster, chance, lambda: f"middle={chance.randint(1, 3)}", 10, crashes=10)
    stream.assert_flows()


@pytest.mark.parametrize("seed", range(3))
def test_finite_results_stay_exact(cluster, seed):
    chance = random.Random(seed)
    submit, gate = start_there_and_back(cluster.up("ab", nimbuses=2), "--wait")
    disturb(cluster, chance, lambda: f"there={chance.randint(1, 3)}", 6, crashes=2)
    gate.touch()
    disturb(cluster, chance, lambda: "there=2", 1, crashes=1)
    assert_whole(submit.finish().rows)
