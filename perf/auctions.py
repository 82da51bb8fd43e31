# SPDX-License-Identifier: BSD-3-Clause
"""Seeded events of the Nexmark benchmark's online auction, for the queries in perf/nexmark.

Of each 50 events, one is a person, three are auctions and 46 are bids. Half of the bids go to one
hot auction, and three quarters of the bids and auctions come from one hot person. Which ones are
hot changes with every 100 that are made."""

import json
import random
import time
from pathlib import Path
from typing import Any, Iterable, Iterator

Event = dict[str, Any]

START = 1_700_000_000
PERSON, AUCTION, BID = range(3)
FIRST_ID, OPEN_AUCTIONS, ACTIVE_PEOPLE = 1000, 100, 1000
NAMES = [f"{first} {last}" for first in ("Ada", "Ben", "Eva", "Kim") for last in ("Berg", "Diaz", "Ito")]
PLACES = [("Bend", "OR"), ("Boise", "ID"), ("Fresno", "CA"), ("Kent", "WA"), ("Mesa", "AZ"), ("Cody", "WY")]


def stamp(ms: int) -> str:
    """The time so many milliseconds after the start."""
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(START + ms // 1000)) + f".{ms % 1000:03}Z"


def events(count: int, per_second: int = 10_000, seed: int = 1) -> Iterator[Event]:
    pick = random.Random(seed)

    def text(size: int) -> str:
        return pick.randbytes(size // 2).hex()

    def recent(made: int, active: int, hot: float) -> int:
        if pick.random() < hot:
            return FIRST_ID + made // 100 * 100
        return FIRST_ID + pick.randrange(max(made - active, 0), made + 10)

    def price() -> int:
        return round(100 * 10 ** (6 * pick.random()))

    for n in range(count):
        people, turn = divmod(n, 50)
        auctions = 3 * people + min(turn - 1, 2)
        event: Event = {"time": stamp(n * 1000 // per_second)}
        if turn == 0:
            city, state = pick.choice(PLACES)
            event |= {"type": PERSON, "id": FIRST_ID + people, "name": pick.choice(NAMES)}
            event |= {"email": f"{text(8)}@example.com", "city": city, "state": state, "extra": text(140)}
        elif turn <= 3:
            event |= {"type": AUCTION, "id": FIRST_ID + auctions, "item": text(20), "description": text(100)}
            event |= {"reserve": price(), "seller": recent(people, ACTIVE_PEOPLE, 0.75)}
            event |= {"category": pick.randrange(10, 15), "extra": text(330)}
        else:
            event |= {"type": BID, "auction": recent(auctions, OPEN_AUCTIONS, 0.5)}
            event |= {"bidder": recent(people, ACTIVE_PEOPLE, 0.75), "price": price()}
            event |= {"channel": f"channel-{pick.randrange(10_000)}"}
            event |= {"url": f"https://www.example.com/{text(16)}/item.htm?query=1", "extra": text(68)}
        yield event


def write(path: Path, made: Iterable[Event]) -> None:
    with path.open("w") as file:
        file.writelines(json.dumps(event, separators=(",", ":")) + "\n" for event in made)
