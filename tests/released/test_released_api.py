# SPDX-License-Identifier: BSD-3-Clause
"""What a plugin built on the released headers relies on, and the names that scripts rely on."""

import re
import string
import subprocess

import pytest

from release import FIXTURES, HERE, command_names, get, outside, statistics_names
from support import free_port

WORDS = ["a", "bb", "ccc", "dddd", "eeeee"]


@pytest.fixture
def plugin(compiled):
    return compiled(HERE / "plugin.c")


def topology(gale, plugin, spout, **bolts):
    """The last bolt is printed, or else the spout."""
    bolts["out"] = outside.printer([*bolts][-1] if bolts else "source")
    return gale.topology({"plugins": [plugin], "spouts": {"source": spout}, "bolts": bolts})


def test_a_feed_is_dealt_its_sources_and_told_their_fate(gale, plugin, tmp_path):
    path = topology(gale, plugin, {"type": "entries", "sources": WORDS, "parallelism": 2})
    rows = gale.rows("run", path, "--stats", "stats.json")
    assert sorted((row["record"], row["origin"]) for row in rows) == [
        (word, f"task {index % 2}") for index, word in enumerate(WORDS)
    ]
    assert re.search(r'"confirmed": ?5\b', (tmp_path / "stats.json").read_text())


def test_padding_in_a_field_is_not_taken_for_a_role(gale, compiled):
    path = topology(gale, compiled(HERE / "padding.c"), {"type": "padding"})
    assert gale.rows("run", path) == [{f"f{i}": False for i in range(256)}]


def test_a_custom_grouping_feeds_a_bolt_with_an_io_thread(gale, plugin):
    edge = {"component": "source", "grouping": "by_length", "fields": ["record"]}
    bolt = {"type": "shout", "from": [edge], "parallelism": 3}
    rows = gale.rows("run", topology(gale, plugin, {"type": "entries", "sources": WORDS}, loud=bolt))
    assert sorted((row["text"], row["task"]) for row in rows) == [(w.upper(), len(w) % 3) for w in WORDS]


def test_counters_and_notes_show_in_stats_and_metrics(gale, plugin, redis):
    redis("RPUSH", "in", *WORDS)
    bolts = {
        "named": {"type": "project", "from": "source", "compute": {"record": "message"}},
        "loud": {"type": "shout", "from": [{"component": "named", "grouping": "all"}], "parallelism": 2},
    }
    spout, port = {"type": "redis", "redis": redis.address, "lists": ["in"]}, free_port()
    process = gale.start("run", topology(gale, plugin, spout, **bolts), "--http", port)
    outside.await_statistic(gale, "letters", 30, "loud")
    shown = outside.statistics(gale, "loud")
    assert (shown["counters"], shown["notes"]) == ({"letters": 30}, {"voice": "loud"})
    series = re.findall(r"^gale_component_value\{(.*)\} (\S+)$", get(port, "/metrics"), re.M)
    labels = {'topology="test"', 'component="loud"', 'name="letters"'}
    assert [float(value) for given, value in series if set(given.split(",")) == labels] == [30]
    process.stop()


def test_state_and_holds_follow_a_rebalance(gale, plugin, redis):
    spout = {"type": "redis", "redis": redis.address, "lists": ["in"]}
    bolt = {"type": "tally", "from": "source", "parallelism": 2}
    process = gale.start("run", topology(gale, plugin, spout, tally=bolt))
    redis("RPUSH", "in", *string.ascii_lowercase)
    outside.await_statistic(gale, "executed", 26, "tally")
    gale("rebalance", "test", "tally=3")
    redis("RPUSH", "in", *string.ascii_lowercase)
    outside.await_statistic(gale, "executed", 52, "tally")
    source = outside.statistics(gale)
    assert (source["pending"], source["acked"], source["failed"]) == (52, 0, 0)
    rows = process.stop().rows
    assert sorted((row["letter"], row["count"]) for row in rows) == [(c, 2) for c in string.ascii_lowercase]
    assert {row["task"] for row in rows} == {0, 1, 2}
    assert redis("KEYS", "*") == []


def room(gale, compiled, pool):
    flags = subprocess.check_output(["pkg-config", "--cflags", "--libs", "libdpdk"], text=True).split()
    return gale.rows("run", topology(gale, compiled(HERE / "dpdk.c", *flags), {"type": "room", "pool": pool}))


def test_open_can_take_memory_from_dpdk(gale, compiled):
    assert room(gale, compiled, pool=False) == [{"bytes": 4096}]


def test_open_can_make_an_mbuf_pool(gale, compiled):
    assert room(gale, compiled, pool=True) == [{"bytes": 2048}]


@pytest.mark.parametrize("spout, bolt", [("entries", "top"), ("tail", "shout")])
def test_a_plugins_type_wins_over_a_built_in_one(gale, compiled, spout, bolt):
    plugin = compiled(HERE / "plugin.c", f'-DENTRIES="{spout}"', f'-DSHOUT="{bolt}"')
    path = topology(gale, plugin, {"type": spout, "sources": ["mine"]}, loud={"type": bolt, "from": "source"})
    assert gale.rows("run", path) == [{"text": "MINE", "task": 0}]


def missing(listing, present):
    return sorted(set((FIXTURES / listing).read_text().splitlines()) - present)


def test_the_names_in_statistics_and_metrics_remain(gale, plugin):
    assert missing("statistics.txt", statistics_names(gale, plugin)) == []


def test_the_verbs_and_their_options_remain(gale):
    assert missing("command.txt", command_names(gale)) == []
