# SPDX-License-Identifier: BSD-3-Clause
"""Random logs for join, dedupe and delta, and the rows that each must give. Times are milliseconds."""

import collections
import itertools
import json
import random
import time

START = 1_700_000_000_000
EPOCH = "1970-01-01T00:00:00.000000000Z"
LAYOUTS = [{"cores": "0"}, {"cores": "0,0,0", "tasks": 3, "batch": 7}]

LEFT = {"time": "time", "id": "u16", "site": "text", "n": "u32"}
RIGHT = {"time": "time", "ref": "i64", "site": "text", "m": "u32"}
BOUNDS = {"interval": {"before": "30ms", "after": "200ms"}, "window": {"window": "500ms"}}
SHAPES = [
    *(f"join {kind} {bounds}{once}" for kind in ("inner", "left") for bounds in BOUNDS for once in ("", " once")),
    "join left interval deferred",
    "join left interval once deferred",
    *map(" ".join, itertools.product(["dedupe", "delta"], ["time", "arrival"], ["forever", "within"])),
]


def stamp(ms):
    seconds, rest = divmod(START + ms, 1000)
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds)) + f".{rest:03}000000Z"


def bag(rows):
    return collections.Counter(json.dumps(row, sort_keys=True) for row in rows)


def log(folder, name, fields, rows):
    """Write a log, and return the spout NAME_lines and the bolt that read it."""
    path = folder / f"{name}.jsonl"
    path.write_text("".join(json.dumps(row | {"time": START + row["time"]}) + "\n" for row in rows))
    parse = {"type": "parse", "from": f"{name}_lines", "fields": fields, "time": "time"}
    return {"type": "lines", "input": str(path)}, parse


def random_rows(pick, count, key, serial):
    """Rows that are out of order within the lateness, with many equal times and one busy key."""
    return [
        {
            "time": (n * 5 + pick.randrange(900)) // 10 * 10,
            key: pick.choice([0, pick.randrange(30)]),
            "site": pick.choice(["", "a site with a name too long for the table's entry"]),
            serial: pick.randrange(10**6),
        }
        for n in range(count)
    ]


def shown(row):
    return row | {"time": stamp(row["time"])}


def join(lefts, rights, words):
    by_key = collections.defaultdict(list)
    for right in sorted(rights, key=lambda row: list(row.values())):
        by_key[right["ref"], right["site"]].append(right)
    for left in sorted(lefts, key=lambda row: list(row.values())):
        start = left["time"] // 500 * 500
        first, last = (start, start + 499) if "window" in words else (left["time"] - 30, left["time"] + 200)
        made = shown(left) | ({"window": stamp(start)} if "window" in words else {})
        free = by_key[left["id"], left["site"]]
        matches = [right for right in free if first <= right["time"] <= last]
        if matches and "once" in words:
            matches = matches[:1]
            free.remove(matches[0])
        flag = {"matched": bool(matches)} if "left" in words else {}
        for right in matches:
            yield made | {"right_time": stamp(right["time"]), "ref": right["ref"], "m": right["m"]} | flag
        if flag and not matches:
            yield made | {"right_time": EPOCH, "ref": 0, "m": 0} | flag


def single(rows, words):
    remembered = {}
    for row in sorted(rows, key=lambda row: row["time"]) if "time" in words else rows:
        key = row["id"], row["site"]
        previous = remembered.get(key)
        first = previous is None or "within" in words and abs(row["time"] - previous["time"]) > 200
        if first or "delta" in words:
            remembered[key] = row
        if "delta" in words:
            previous = row if first else previous
            gap = (row["time"] - previous["time"]) * 10**6
            values = {"previous_time": stamp(previous["time"]), "previous_n": previous["n"]}
            yield shown(row) | values | {"gap": gap, "is_first": first}
        elif first:
            yield shown(row)


class Case:
    """One of SHAPES, as the bolt `it`, on logs of `count` rows."""

    def __init__(self, shape, folder, seed, count):
        words, pick = shape.split(), random.Random(seed)
        lefts = random_rows(pick, count, "id", "n")
        self.spouts, self.bolts = {}, {}
        self.spouts["a_lines"], self.bolts["a"] = log(folder, "a", LEFT, lefts)
        self.it = {"type": words[0], "by": ["id", "site"]}
        self.after = {}
        if words[0] == "join":
            rights = random_rows(pick, count, "ref", "m")
            self.spouts["b_lines"], self.bolts["b"] = log(folder, "b", RIGHT, rights)
            self.it |= {"from": ["a", "b"], "right_by": ["ref", "site"], "kind": words[1], "once": "once" in words}
            self.it |= BOUNDS[words[2]]
            self.expected = list(join(lefts, rights, words))
            if "deferred" in words:  # a bolt that needs order
                self.after = {"ordered": {"type": "alert", "from": "it", "when": "false"}}
        else:
            self.it |= {"from": "a", "order": words[1]} | ({"within": "200ms"} if "within" in words else {})
            self.expected = list(single(lefts, words))

    def topology(self, tasks=1, out=None, **settings):
        printed = {"type": "print", "from": "it", "format": "json"} | (out or {})
        bolts = self.bolts | {"it": self.it | {"parallelism": tasks}, "out": printed} | self.after
        return {"spouts": self.spouts, "bolts": bolts} | settings
