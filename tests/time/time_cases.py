# SPDX-License-Identifier: BSD-3-Clause
"""Makes an input and a topology from a seed, and has the model say what it must print."""

import json
import random
import struct
from datetime import datetime, timezone

import time_model as model
from support import BUILD, frame, write_pcap
from time_model import SECOND

MS = SECOND // 1000
EPOCH = 1_700_000_000 * SECOND
JUMPS = [200 * SECOND, 3600 * SECOND, 400 * 86400 * SECOND]
COMPUTE = {"rows": "count", "value": "sum(value)"}


def make_times(rng, lateness):
    """Stretches of dense or sparse time, with late rows, far stamps and steps between them."""
    kinds = ["dense", "dense", "pause"]
    kinds += rng.sample(["late", "sparse", "far", "ahead", "back"], rng.randint(0, 5))
    now, times = EPOCH + rng.randrange(3 * SECOND), []

    def dense(count, interval, disorder=0):
        nonlocal now
        for _ in range(count):
            now += rng.choice([0, rng.randrange(2 * interval), interval])
            times.append(now - rng.randrange(disorder + 1))

    def far():
        wild = now + rng.choice([1, 1, -1]) * rng.choice(JUMPS)
        times.extend(wild + n * MS for n in range(rng.choice([1, 2, 2, 7])))

    if "far" in kinds and rng.random() < 0.4:
        far()
    for kind in ["dense"] + rng.choices(kinds, k=rng.randint(2, 9)):
        if kind == "late":
            dense(40, 30 * MS, lateness + rng.choice([SECOND, 20 * SECOND]))
        elif kind == "sparse":
            for _ in range(rng.randint(2, 8)):
                now += rng.randrange(70 * SECOND, 900 * SECOND)
                dense(rng.choice([1, 1, 3]), MS)
        elif kind == "far":
            far()
        else:
            pause, ahead, back = rng.randrange(30 * SECOND), rng.choice(JUMPS), -rng.choice(JUMPS)
            now += {"dense": 0, "pause": pause, "ahead": ahead, "back": back}[kind]
            if kind in ("ahead", "back") and rng.random() < 0.15:
                dense(1100, MS // 2)
            dense(rng.randint(40, 120), rng.choice([20 * MS, 100 * MS]), rng.choice([0, lateness]))
    if "far" in kinds and rng.random() < 0.4:
        far()
    return times


def format_time(ns):
    return f"{datetime.fromtimestamp(ns // SECOND, timezone.utc):%Y-%m-%dT%H:%M:%S}.{ns % SECOND:09}Z"


def parse_time(text):
    whole, _, fraction = text.rstrip("Z").partition(".")
    return int(datetime.fromisoformat(whole + "+00:00").timestamp()) * SECOND + int(fraction.ljust(9, "0"))


class Case:
    """`streams` has the model's output of each component. `columns` maps the printed fields that
    are compared to the model's, and `scalable` names the bolts that may have any number of tasks."""

    def __init__(self, seed, folder, captures=False, tracked=False, failures=False, rebalances=False):
        self.rng = rng = random.Random(seed)
        self.folder, self.failures, self.rebalances = folder, failures, rebalances
        self.queued = tracked or failures or rebalances
        self.spouts, self.bolts, self.streams, self.scalable = {}, {}, {}, []
        self.settings = {"plugins": [str(BUILD / "tests/time/stand-ins.so")]}
        self.in_order = False
        if self.queued:
            self.settings["ackers"] = rng.choice([1, 1, 2] + [0] * rebalances)
            self.settings["max_pending"] = rng.choice([0, 3, 50])

        unordered = [self.windows, self.windows, self.windows, self.windows, self.total, self.top_of_rows]
        ordered = [self.records, self.records, self.alert_on_rows, self.rows]
        add_core = self.counts if failures else rng.choice(unordered + ordered)
        # A rebalance is refused while a merge keeps rows waiting.
        self.may_fork = add_core not in ordered or not rebalances
        add_source = self.capture if captures else self.log
        inputs = [add_source(n) for n in range(1 if rebalances else rng.choice([1, 1, 2, 3]))]
        sources = list(inputs)
        self.steps = sum(len(self.streams[name]) - 1 for name in inputs)
        for _ in range(rng.choice([0, 1, 1, 2])):
            inputs = rng.choice([self.filter, self.project, self.relay, self.relay, self.diamond])(inputs)
        if failures:
            inputs = self.relay(inputs, fail_every=rng.choice([7, 100]))
        if add_core not in ordered:
            self.scalable += [name for name, bolt in self.bolts.items() if name not in sources]
        last = add_core(inputs)
        self.expected = [row for timeline in self.input_of(last) for row in timeline.rows]
        self.bolts["out"] = {"type": "print", "from": last, "format": "json"}

    def input_of(self, inputs):
        names = [name if isinstance(name, str) else name["stream"] + name["component"] for name in inputs]
        return model.merge(*(self.streams[name] for name in names))

    def add(self, kind, inputs, stream, scalable=False, **options):
        name = f"{kind}{len(self.bolts)}"
        self.bolts[name], self.streams[name] = {"type": kind, "from": inputs} | options, stream
        self.scalable += [name] * scalable
        return [name]

    def make_rows(self, number):
        rng = self.rng
        lateness, keys = rng.choice([0, 200 * MS, SECOND]), rng.choice([2, 5, 30])
        return lateness, [
            {"time": time, "id": n, "key": rng.randrange(keys), "value": rng.randrange(1, 100)}
            for n, time in enumerate(make_times(rng, lateness), 5000 * number)
        ]

    def log(self, number):
        lateness, rows = self.make_rows(number)
        name, path = f"input{number}", self.folder / f"input{number}"
        path.write_text("".join(json.dumps(row | {"time": format_time(row["time"])}) + "\n" for row in rows))
        self.spouts[name] = {"type": "lines", "input": path}
        if self.queued:
            self.spouts[name] |= {"type": "queue", "slow": self.rebalances}
        fields = {"time": "time", "id": "u64", "key": "u64", "value": "u64"}
        stream = model.stamp(rows, lateness)
        return self.add("parse", [name], stream, fields=fields, time="time", lateness=f"{lateness}ns")[0]

    def capture(self, number):
        """The packets are large, so that a few hundred fill several parts of the file."""
        lateness, rows = self.make_rows(number)
        name, fields = f"input{number}", ["id", "key", "value"]
        payloads = (struct.pack("!3I", *map(row.get, fields)).ljust(9000, b"\0") for row in rows)
        packets = ((row["time"], frame(payload=payload)) for row, payload in zip(rows, payloads))
        path = write_pcap(self.folder / name, packets)
        self.spouts[name] = {"type": "packets", "input": path, "lateness": f"{lateness}ns"}
        compute = {field: f"be32(payload, {4 * n}) + 0" for n, field in enumerate(fields)}
        stream = model.stamp_capture(rows, lateness)
        return self.add("project", [name], stream, compute=compute, keep=["time"])[0]

    def filter(self, inputs):
        least = self.rng.choice([10, 50, 90])
        stream = model.select(self.input_of(inputs), lambda row: row["value"] > least)
        return self.add("filter", inputs, stream, where=f"value > {least}")

    def project(self, inputs):
        stream = model.project(self.input_of(inputs), lambda row: {"key": row["key"] % 3})
        keep = self.rng.choice([{}, {"keep": ["id", "value"]}])
        return self.add("project", inputs, stream, compute={"key": "key % 3"}, **keep)

    def relay(self, inputs, **options):
        answer = self.rng.choice(["anchored", "later"] + ["unanchored"] * (not self.failures))
        return self.add("relay", inputs, self.input_of(inputs), answer=answer, **options)

    def diamond(self, inputs):
        if not self.may_fork:
            return inputs
        (fork,) = self.filter(inputs)
        least = int(self.bolts[fork]["where"].split()[-1])
        rejected = model.select(self.input_of(inputs), lambda row: row["value"] <= least)
        self.streams["rejected" + fork] = rejected
        return [fork, *self.relay([{"component": fork, "stream": "rejected"}])]

    def aggregate(self, inputs, stream, keyed, scalable=True, **options):
        options = {"by": ["key"] * keyed, "compute": COMPUTE} | options
        self.columns = {name: name for name in ["partial", *options["by"], *options["compute"]]}
        return self.add("aggregate", inputs, stream, keyed and scalable, **options)

    def total(self, inputs, keyed=True):
        keyed &= self.rng.random() < 0.7
        return self.aggregate(inputs, model.total(self.input_of(inputs), keyed), keyed)

    def window(self, inputs, keyed, length, slide):
        stream = model.windows(self.input_of(inputs), keyed, length, slide)
        options = {"window": f"{length}ns", "slide": f"{slide}ns", "compute": COMPUTE | {"rate": "rate"}}
        last = self.aggregate(inputs, stream, keyed, **options)
        self.columns |= {"window": "time", "late": "late"}
        return last

    def counts(self, inputs):
        """A replayed row comes at no certain place, so only the sums of windows are compared."""
        return self.rng.choice([self.total, lambda inputs: self.window(inputs, True, SECOND, SECOND)])(inputs)

    def windows(self, inputs):
        rng = self.rng
        keyed, slide = rng.random() < 0.8, rng.choice([100 * MS, SECOND, SECOND, 5 * SECOND, 300 * SECOND])
        last = self.window(inputs, keyed, slide * rng.choice([1, 1, 3]), slide)
        if rng.random() < 0.2:
            last = self.filter(last)
        then = rng.choice(["print", "window", "total", "top", "alert", "alert", "records"])
        # Tracked records are emitted to free their trees, before time has passed the last window.
        if then == "records" and keyed and not self.queued:
            return self.cut_records(self.sorted_by(last, "value", "late", "partial"), False)
        if then == "window":
            return self.window(last, keyed and rng.random() < 0.5, slide * rng.choice([4, 8]), slide * 4)
        if then == "total":
            return self.total(last, keyed)
        if then == "top":
            by = ["value", "key"][: 1 + keyed] + ["rows"]
            stream = model.top(self.input_of(last), 2, lambda row: [-row[name] for name in by])
            return self.add("top", last, stream, by=by, n=2)
        if then == "alert":
            return self.alert(last, keyed and rng.random() < 0.7, slide, period=slide)
        return last

    def alert(self, inputs, keyed, unit, **timing):
        least = self.rng.choice([20, 70, 200])
        after, clear_after = self.rng.choices([0, unit, 3 * unit], k=2)
        stream = model.alerts(
            self.input_of(inputs), keyed, lambda row: row["value"] > least, after, clear_after, **timing
        )
        options = {"when": f"value > {least}", "by": ["key"] * keyed}
        options |= {"for": f"{after}ns", "clear_after": f"{clear_after}ns"}
        if "silence" in timing:
            options["silence"] = f"{timing['silence']}ns"
        self.columns = {"raised": "raised", "since": "since", "at": "time"}
        self.columns |= {name: name for name in options["by"]}
        return self.add("alert", inputs, stream, keyed and "period" in timing, **options)

    def alert_on_rows(self, inputs):
        return self.alert(inputs, self.rng.random() < 0.7, 100 * MS, silence=2 * SECOND)

    def cut_records(self, inputs, keyed):
        rng = self.rng
        limits = {"rows": rng.choice([1, 7]), "idle": rng.choice([100 * MS, 5 * SECOND])}
        limits["max_age"] = 2 * SECOND
        limits = dict(rng.sample(sorted(limits.items()), rng.randint(1, 3)))
        options = {name: value if name == "rows" else f"{value}ns" for name, value in limits.items()}
        stream = model.project(self.input_of(inputs), lambda row: {"key": row["key"] * keyed})
        last = self.aggregate(inputs, model.records(stream, **limits), keyed, len(inputs) == 1, **options)
        self.columns |= {"reason": "reason", "ended": "time"}
        return last

    def sorted_by(self, inputs, *ties):
        self.streams[inputs[0]] = model.in_order(self.input_of(inputs), *ties)
        return inputs

    def records(self, inputs):
        last = self.cut_records(inputs, True)
        then = self.rng.choice(["print", "print", "window", "records", "alert"])
        if then == "window":
            return self.window(last, True, SECOND, SECOND)
        if then == "records":
            return self.cut_records(self.sorted_by(last, "value", "partial"), False)
        if then == "alert":
            return self.alert(self.sorted_by(last, "key", "rows", "value"), False, 100 * MS, silence=2 * SECOND)
        return last

    def top_of_rows(self, inputs):
        stream = model.top(self.input_of(inputs), 3, lambda row: (-row["value"], -row["id"]), SECOND)
        self.columns = {"id": "id"}
        return self.add("top", inputs, stream, by=["value", "id"], n=3, window="1s")

    def rows(self, inputs):
        self.columns, self.in_order = {"id": "id"}, True
        return inputs

    def topology(self, batch, ring, tasks):
        """`tasks` is the most that a scalable bolt gets."""
        counts = {name: {"parallelism": self.rng.randint(1, tasks)} for name in self.scalable if tasks > 1}
        bolts = {name: bolt | counts.get(name, {}) for name, bolt in self.bolts.items()}
        return self.settings | {"batch": batch, "ring": ring, "spouts": self.spouts, "bolts": bolts}

    def comparable(self, rows, printed):
        """Printed rows, or the model's, as tuples of the columns."""

        def value_of(row, column):
            value = row.get(column if printed else self.columns[column], False)
            if printed and column in ("window", "ended", "since", "at"):
                return parse_time(value)
            return float(f"{value:.7g}") if column == "rate" else value

        tuples = [tuple((column, value_of(row, column)) for column in self.columns) for row in rows]
        return tuples if self.in_order else sorted(tuples)
