# SPDX-License-Identifier: BSD-3-Clause
"""The Nexmark queries of perf/nexmark, each against a model of a few lines."""

import collections
import datetime
import runpy

import pytest

from join_cases import START, bag, stamp
from support import ROOT

generator = runpy.run_path(str(ROOT / "perf" / "auctions.py"))


def fields(row, names):
    return {name: stamp(row["ms"]) if name == "time" else row[name] for name in names.split()}


def grouped(rows, key):
    groups = collections.defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return groups.values()


def q1(people, auctions, bids):
    return [fields(bid, "auction bidder time extra") | {"price": bid["price"] * 0.908} for bid in bids]


def q2(people, auctions, bids):
    return [fields(bid, "auction price") for bid in bids if bid["auction"] % 123 == 0]


def q3(people, auctions, bids):
    local = {person["id"]: person for person in people if person["state"] in ("OR", "ID", "CA")}
    chosen = [auction for auction in auctions if auction["category"] == 10 and auction["seller"] in local]
    return [fields(local[auction["seller"]], "name city state") | {"id": auction["id"]} for auction in chosen]


def q5(people, auctions, bids):
    for start in range(-8000, bids[-1]["ms"] + 1, 2000):
        counts = collections.Counter(bid["auction"] for bid in bids if start <= bid["ms"] < start + 10_000)
        most = max(counts.values())
        yield from ({"window": stamp(start), "auction": key, "count": most} for key in counts if counts[key] == most)


def q7(people, auctions, bids):
    for window in grouped(bids, lambda bid: bid["ms"] // 10_000):
        highest = max(bid["price"] for bid in window)
        yield from (fields(bid, "auction price bidder time extra") for bid in window if bid["price"] == highest)


def q8(people, auctions, bids):
    sellers = {(auction["seller"], auction["ms"] // 10_000) for auction in auctions}
    new = [person for person in people if (person["id"], person["ms"] // 10_000) in sellers]
    return [fields(person, "id name") | {"window": stamp(person["ms"] // 10_000 * 10_000)} for person in new]


def q11(people, auctions, bids):
    for own in grouped(bids, lambda bid: bid["bidder"]):
        starts = [n for n in range(len(own)) if n == 0 or own[n]["ms"] - own[n - 1]["ms"] >= 10_000]
        for first, end in zip(starts, [*starts[1:], len(own)]):
            times = {"first": stamp(own[first]["ms"]), "end": stamp(own[end - 1]["ms"] + 10_000)}
            yield {"bidder": own[0]["bidder"], "bids": end - first} | times


def q18(people, auctions, bids):
    for own in grouped(bids, lambda bid: (bid["bidder"], bid["auction"])):
        yield fields(max(own, key=lambda bid: (bid["ms"], bid["price"])), "bidder auction price channel url time extra")


def q19(people, auctions, bids):
    for own in grouped(bids, lambda bid: bid["auction"]):
        for rank, bid in enumerate(sorted(own, key=lambda bid: (-bid["price"], bid["ms"]))[:10], 1):
            yield fields(bid, "auction bidder price channel url time extra") | {"rank": rank}


@pytest.fixture(scope="module")
def events(tmp_path_factory):
    """The path of 50 s of events, and the people, auctions and bids in it."""
    made = list(generator["events"](10_000, per_second=200))
    path = tmp_path_factory.mktemp("nexmark") / "events.jsonl"
    generator["write"](path, made)
    for event in made:
        event["ms"] = round(datetime.datetime.fromisoformat(event["time"]).timestamp() * 1000) - START
    return path, [[event for event in made if event["type"] == kind] for kind in range(3)]


@pytest.mark.parametrize("model", [q1, q2, q3, q5, q7, q8, q11, q18, q19])
def test_query(gale, events, model):
    path, kinds = events
    expected = bag(model(*kinds))
    assert len(expected) >= 5
    text = (ROOT / "perf" / "nexmark" / f"{model.__name__}.yaml").read_text()
    # parse is one task, so the bolts after it are spread over the lcores by hand.
    bolt = "type: aggregate," if model is q11 else "type: filter,"
    spread = text.replace(bolt, f"{bolt} parallelism: 3,")
    for topology, cores in ((text, "0"), (spread, "0,0,0")):
        rows = gale.rows("run", gale.topology(topology), "--set", f"input={path}", "--cores", cores)
        for row in rows if model is q1 else []:
            row["price"] = float(row["price"])
        assert bag(rows) == expected, cores
