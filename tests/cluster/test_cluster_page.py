# SPDX-License-Identifier: BSD-3-Clause
"""The web page of a cluster, in a browser on the hub."""

import pytest

import rig
from browser import chromium
from support import wait_until


@pytest.fixture(scope="module")
def page(network, tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("browser"), inside=network.hub) as page:
        yield page


def show_cluster(cluster, page, timeout="20s"):
    topology = cluster.gale.topology({
        "plugins": [rig.PROBE],
        "workers": 2,
        "spouts": {"numbers": {"type": "numbers", "count": 3, "live": True}},
        "bolts": {
            "doubled": {"type": "project", "from": "numbers", "keep": ["n"], "compute": {"twice": "2 * n"}},
            "out": {"type": "print", "from": "doubled"},
        },
    })
    cluster.up("ab", timeout=timeout)("submit", topology, "--place=numbers=a", "--place=doubled=b", "--place=out=b")
    top = cluster.start("top", "--http", 8080)
    wait_until(lambda: "serving" in top.errors)
    page.open("http://localhost:8080/")


def test_it_shows_workers_and_results_and_says_when_the_topology_is_killed(cluster, page):
    show_cluster(cluster, page)
    page.await_equal(lambda: page.rows("#outputs"), [["2", "4"], ["1", "2"], ["0", "0"]])
    assert sorted((row[1], row[3], row[5]) for row in page.rows("#workers")) == [
        ("a", "running", "1 of 1"), ("b", "running", "1 of 1")]
    assert page.text("#where").startswith("2 workers") and len(page.texts(".machine")) == 2
    assert page.texts(".node .title") == ["numbers", "doubled", "out"] and not page.rows("#losses")
    assert {row[0]: row[1].split(" of ")[1] for row in page.rows("#tasks")} == {
        "numbers:0": "a", "doubled:0": "b", "out:0": "b"}

    cluster("kill", "test")
    page.await_text("#state", "killed")
    assert f"The run was killed at {cluster.stats()['time'][:19].replace('T', ' ')} UTC" in page.text("#notices")
    assert page.rows("#outputs")[0] == ["2", "4"] and page.script_errors() == []


def test_it_joins_the_results_and_alerts_of_all_workers(cluster, page):
    topology = cluster.gale.topology({
        "plugins": [rig.PROBE],
        "workers": 2,
        "spouts": {"numbers": {"type": "numbers", "count": 12, "live": True}},
        "bolts": {
            "high": {"type": "alert", "from": "numbers", "by": ["n"], "when": "n >= 2", "parallelism": 2,
                     "clear_after": "1h"},
            "out": {"type": "print", "from": "high", "parallelism": 2},
        },
    })
    cluster.up("ab")("submit", topology)
    top = cluster.start("top", "--http", 8080)
    wait_until(lambda: "serving" in top.errors)
    page.open("http://localhost:8080/")
    page.await_text("#alerts .pill", "10 raised")
    assert len({task["worker"] for task in cluster.stats()["tasks"] if task["component"] == "high"}) == 2

    def numbers(panel):
        return sorted(int(row[page.texts(f"{panel} th").index("n")]) for row in page.rows(panel))

    for panel in "#alerts", "#outputs":
        page.await_equal(lambda: numbers(panel), list(range(2, 12)))


@pytest.mark.slow
def test_it_outlasts_the_loss_of_every_machine(cluster, page):
    show_cluster(cluster, page, timeout="3s")
    for name in "ab":
        cluster.kill_machine(name)
    page.await_text("#state", "degraded")
    page.await_equal(lambda: page.rows("#losses"), [["cluster", "ended without draining", "2 workers"]])
    assert page.script_errors() == []
