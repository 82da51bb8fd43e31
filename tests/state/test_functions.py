# SPDX-License-Identifier: BSD-3-Clause
"""The functions and options of aggregate and top, against simple models, on 1, 2 and 4 lcores."""

import collections
import datetime
import ipaddress
import itertools
import json
import random
import statistics
import subprocess
import zoneinfo

import pytest

from support import wait_until
from test_aggregate import chain, cores

START = 1_700_000_000
FIELDS = {"t": "time", "key": "text", "n": "i64", "x": "double", "word": "text", "ip": "ip"}


def stamp(seconds):
    return datetime.datetime.fromtimestamp(seconds, datetime.timezone.utc).strftime("%Y-%m-%dT%H:%M:%S.000000000Z")


def lines_of(events):
    return "".join(json.dumps(event) + "\n" for event in events)


def topology(gale, source, first, *bolts, fields=FIELDS, tasks=1):
    """With several tasks, the rows are dealt to them, unless records need their order."""
    parse = {"type": "parse", "fields": fields, "time": "t", "lateness": "0s"}
    deal = {"type": "filter", "where": "true", "parallelism": tasks}
    deal["from"] = [{"component": "step1", "grouping": "shuffle"}]
    if "idle" in first or "rows" in first:
        deal, first = deal | {"parallelism": 1}, first | {"parallelism": tasks}
    return gale.topology(chain({"type": "lines", "input": source}, parse, deal, first, *bolts))


def canonical(rows):
    return sorted(json.dumps(row, sort_keys=True) for row in rows)


@pytest.fixture
def run(gale, tmp_path):
    """Returns the rows from one lcore, once two and four have given the same."""

    def run(events, *bolts, fields=FIELDS):
        path = tmp_path / "events.json"
        path.write_text(lines_of(events))
        one, two, four = (
            gale.rows("run", topology(gale, path, *bolts, fields=fields, tasks=n), *cores(n)) for n in (1, 2, 4)
        )
        assert canonical(one) == canonical(two) == canonical(four)
        return one

    return run


@pytest.fixture(scope="module")
def events():
    """In order of time, with many equal times and values."""
    chance = random.Random(1)
    return [
        {
            "t": START + n // 500,
            "key": f"k{int(chance.expovariate(0.3))}",
            "n": chance.randrange(-40, 40),
            "x": 1e9 + chance.random(),
            "word": "a long prefix" * chance.randrange(3) + chance.choice(["", "x", "yy", "z" * 40]),
            "ip": chance.choice(["10.0.0.%d", "2001:db8::%d"]) % chance.randrange(1, 99),
        }
        for n in range(20_000)
    ]


def address(text):
    ip = ipaddress.ip_address(text)
    return ip.version, int(ip)


def nearest_rank(values, percent):
    return sorted(values)[max(-(-len(values) * percent // 100), 1) - 1]


COMPUTE = {
    "first_word": "first(word)",
    "first_n": "first(n)",
    "last_n": "last(n)",
    "last_ip": "last(ip)",
    "high_word": "max_by(word, n)",
    "high_x": "max_by(x, n)",
    "low_x": "min_by(x, word, n)",
    "least_ip": "min(ip)",
    "greatest_word": "max(word)",
    "spread": "stddev(x)",
    "spread_n": "stddev_pop(n)",
    "p95": "exact_quantile(x, 0.95)",
    "p0": "exact_quantile(x, 0)",
    "median": "exact_quantile(n, 0.5)",
    "end": "exact_quantile(t, 1)",
    "kinds": "exact_distinct(n)",
    "pairs": "exact_distinct(word, ip)",
}


def results(rows):
    first = min(rows, key=lambda r: (r["t"], r["word"], r["n"]))
    last = max(rows, key=lambda r: (r["t"], r["n"], address(r["ip"])))
    high = max(rows, key=lambda r: (r["n"], r["word"], r["x"]))
    xs, ns = [r["x"] for r in rows], [r["n"] for r in rows]
    return {
        "first_word": first["word"],
        "first_n": first["n"],
        "last_n": last["n"],
        "last_ip": last["ip"],
        "high_word": high["word"],
        "high_x": high["x"],
        "low_x": min((r["word"], r["n"], r["x"]) for r in rows)[2],
        "least_ip": min({r["ip"] for r in rows}, key=address),
        "greatest_word": max(r["word"] for r in rows),
        "spread": pytest.approx(statistics.stdev(xs), rel=1e-14) if len(xs) > 1 else None,
        "spread_n": pytest.approx(statistics.pstdev(ns), rel=1e-14),
        "p95": nearest_rank(xs, 95),
        "p0": min(xs),
        "median": nearest_rank(ns, 50),
        "end": stamp(last["t"]),
        "kinds": len(set(ns)),
        "pairs": len({(r["word"], r["ip"]) for r in rows}),
    }


def windows_of(events, length, slide):
    groups = collections.defaultdict(list)
    for event in events:
        newest = event["t"] // slide * slide
        for start in range(newest, newest - length, -slide):
            groups[start, event["key"]].append(event)
    return groups


@pytest.mark.parametrize("length, slide", [(10, 10), (20, 10)])
def test_functions_in_windows(run, events, length, slide):
    window = {"window": f"{length}s", "slide": f"{slide}s"}
    rows = run(events, {"type": "aggregate", "by": ["key"], "compute": COMPUTE} | window)
    expected = {(stamp(start), key): results(group) for (start, key), group in windows_of(events, length, slide).items()}
    assert len(rows) == len(expected)
    assert {(row.pop("window"), row.pop("key")): row for row in rows} == expected


def test_functions_in_sessions(run, events):
    sessions = collections.defaultdict(list)
    for event in events[:8000]:
        own = sessions[event["key"]]
        if not own or event["t"] - own[-1][-1]["t"] >= 2 or len(own[-1]) == 700:
            own.append([])
        own[-1].append(event)
    found = collections.defaultdict(list)
    for row in run(events[:8000], {"type": "aggregate", "by": ["key"], "idle": "2s", "rows": 700, "compute": COMPUTE}):
        found[row["key"]].append({name: row[name] for name in COMPUTE})
    assert found == {key: [results(rows) for rows in own] for key, own in sessions.items()}


def test_functions_of_late_rows_and_of_no_rows(run, events):
    late = [event | {"t": START} for event in events[:50]]
    rows = run(events[:9000] + late + events[9000:10000], {"type": "aggregate", "window": "10s", "compute": COMPUTE})
    assert [row for row in rows if row.get("late")] == [results(late) | {"window": stamp(START), "late": True}]
    [row] = run([], {"type": "aggregate", "compute": COMPUTE})
    assert (row["first_word"], row["last_n"], row["spread"], row["p95"], row["median"]) == ("", 0, None, None, 0)


def test_functions_when_the_first_stage_is_bypassed(gale, tmp_path):
    path = tmp_path / "events.json"
    path.write_text("".join(f'{{"t":{START},"n":{n},"word":"w{n}"}}\n' for n in range(60_000)) * 2)
    compute = {"word": "last(word)", "again": "exact_quantile(n, 0.5)", "spread": "stddev(n)", "rows": "count"}
    each = {"type": "aggregate", "by": ["n"], "compute": compute}
    right = {"type": "filter", "where": "again == n and spread == 0 and rows == 2"}
    total = {"type": "aggregate", "compute": {"keys": "count", "word": "max_by(word, n)"}}
    file = topology(gale, path, each, right, total, fields={"t": "time", "n": "u32", "word": "text"}, tasks=4)
    stats = tmp_path / "stats.json"
    assert gale.rows("run", file, *cores(4), "--memory", "64M", "--stats", stats) == [{"keys": 60_000, "word": "w59999"}]
    assert json.loads(stats.read_text())["components"]["step3.partial"]["counters"]["bypassed"] > 0


def test_equal_values_have_no_deviation(run):
    rows = [{"t": START, "x": 0.1 + 1e15}] * 999
    compute = {"s": "stddev(x)"}
    assert run(rows, {"type": "aggregate", "compute": compute}, fields={"t": "time", "x": "double"}) == [{"s": 0}]


def test_exact_quantiles_stay_inside_the_budget(gale, tmp_path):
    path = tmp_path / "events.json"
    path.write_text("".join(f'{{"t":{START},"n":{n}}}\n' for n in range(200_000)))
    exact = {"type": "aggregate", "compute": {"p": "exact_quantile(n, 0.999)"}}
    file = topology(gale, path, exact, fields={"t": "time", "n": "u32"}, tasks=2)
    assert gale.rows("run", file, *cores(2)) == [{"p": 199_799}]
    assert "--memory" in gale("run", file, *cores(1), "--memory", "4M", status=1).stderr


@pytest.mark.parametrize("n, ties", [(1, True), (3, False), (7, True), (200, True), (0, False)])
def test_top_of_each_key(run, events, n, ties):
    top = {"type": "top", "per": ["key"], "by": "n", "n": n, "ties": ties, "rank": "place", "window": "10s"}
    found = collections.defaultdict(list)
    for row in run(events[:12_000], top):
        found[int(row["t"][17:19]) // 10, row["key"]].append((row["place"], row["n"], row["x"]))
    expected = {}
    for (start, key), group in windows_of(events[:12_000], 10, 10).items():
        group.sort(key=lambda row: (-row["n"], row["t"], row["x"]))
        values = [row["n"] for row in group]
        places = [values.index(value) + 1 if ties else at + 1 for at, value in enumerate(values)]
        expected[start % 60 // 10, key] = [(p, r["n"], r["x"]) for p, r in zip(places, group) if not n or p <= n]
    assert found == expected


def test_top_with_ties_of_an_aggregates_windows(run, events):
    counts = {"type": "aggregate", "by": ["n"], "window": "2s", "slide": "1s"}
    rows = run(events, counts, {"type": "top", "by": "count", "n": 1, "ties": True})
    expected = []
    for (start, _), group in sorted(windows_of([event | {"key": ""} for event in events], 2, 1).items()):
        tally = collections.Counter(event["n"] for event in group)
        most = max(tally.values())
        expected += [{"window": stamp(start), "n": n, "count": most} for n in sorted(tally) if tally[n] == most]
    assert rows == expected
    assert len(rows) > len({row["window"] for row in rows})


SPARSE = {"t": "time", "key": "text", "n": "i64"}


def sparse(seed, count=150):
    chance = random.Random(seed)
    times = itertools.accumulate(chance.choices([0, 1, 1, 2, 9, 30], k=count), initial=START)
    return [{"t": time, "key": chance.choice("aaabbcd"), "n": chance.randrange(1, 9)} for time in times]


@pytest.mark.parametrize("length, slide, fill", [(2, 2, 5), (6, 2, 8), (1, 1, 1000)])
@pytest.mark.parametrize("by", [["key"], []])
def test_fill_gives_zeros_for_a_time_after_a_keys_last_row(run, length, slide, fill, by):
    events = [event | ({} if by else {"key": ""}) for event in sparse(length)]
    compute = {"total": "sum(n)", "least": "min(n)", "mean": "mean(n)", "rate": "rate", "name": "last(key)"}
    window = {"window": f"{length}s", "slide": f"{slide}s", "fill": f"{fill}s"}
    rows = run(events, {"type": "aggregate", "by": by, "compute": compute} | window, fields=SPARSE)
    groups = windows_of(events, length, slide)
    end = max(start for start, _ in groups) + 1
    empty = {(later, key) for start, key in groups for later in range(start, min(start + slide + fill, end), slide)}
    expected = {(stamp(start), key): sum(e["n"] for e in groups.get((start, key), [])) for start, key in empty}
    assert len(rows) == len(expected)
    assert {(row["window"], row.get("key", "")): row["total"] for row in rows} == expected
    zeros = {(row["least"], row["mean"], row["rate"], row["name"]) for row in rows if not row["total"]}
    assert zeros == {(0, None, 0, "")}


def test_fill_passes_over_stray_stamps_and_goes_on_after_a_step_back(run):
    def seconds(key, *times):
        return [{"t": START + time, "key": key, "n": 1} for time in times]

    aggregate = {"type": "aggregate", "by": ["key"], "window": "1s", "fill": "1h"}
    events = seconds("a", 0, 0) + seconds("b", 1, 1, 10**7, 2, 2, 3, 3)
    rows = run(events, aggregate, fields=SPARSE)
    assert [row["window"] for row in rows if not row["count"]] == [stamp(START + n) for n in (1, 2, 3)]

    events = seconds("a", 0, 0) + seconds("b", 1, 1, 2, 2, -500, -499, -499, -498, -498)
    rows = run(events, aggregate, fields=SPARSE)
    assert [row["window"] for row in rows if not row["count"]] == [stamp(START + n) for n in (1, 2, -499, -498)]


@pytest.mark.parametrize("window", [{}, {"window": "60s"}, {"window": "60s", "slide": "20s"}])
def test_count_empty_counts_the_windows_without_a_row_as_zeros(run, window):
    events = sparse(5)
    samples = {"type": "aggregate", "by": ["key"], "window": "2s", "compute": {"n": "sum(n)"}}
    compute = {"samples": "count", "mean": "mean(n)", "least": "min(n)", "p": "exact_quantile(n, 0.9)"}
    compute |= {"near": "quantile(n, 0.9)", "spread": "stddev_pop(n)"}
    summary = {"type": "aggregate", "by": ["key"], "count_empty": True, "compute": compute} | window
    rows = run(events, samples, summary, fields=SPARSE)

    totals = {place: sum(e["n"] for e in group) for place, group in windows_of(events, 2, 2).items()}
    seen = range(min(totals)[0], max(totals)[0] + 1, 2)
    length, slide = (60, int(window.get("slide", "60s")[:-1])) if window else (10**10, 10**10)
    expected = []
    for start, key in windows_of(events, length, slide):
        values = [totals.get((time, key), 0) for time in seen if start <= time < start + length]
        row = {"key": key, "samples": len(values), "mean": sum(values) / len(values), "least": min(values)}
        row |= {"p": nearest_rank(values, 90), "near": nearest_rank(values, 90)}
        row |= {"spread": pytest.approx(statistics.pstdev(values))}
        expected.append(({"window": stamp(start)} if window else {}) | row)
    order = lambda row: (row.get("window"), row["key"])
    assert sorted(rows, key=order) == sorted(expected, key=order)


def test_count_empty_counts_both_sides_of_a_step_back(run):
    times = [0, 0, 1, 1, 9, 9, -500, -499, -499, -495]
    events = [{"t": START + time, "key": "b" if time else "a", "n": 1} for time in times]
    samples = {"type": "aggregate", "by": ["key"], "window": "1s"}
    rows = run(events, samples, {"type": "aggregate", "by": ["key"], "count_empty": True}, fields=SPARSE)
    assert sorted((row["key"], row["count"]) for row in rows) == [("a", 10 + 5), ("b", 10 + 5)]


def test_fill_goes_on_while_live_input_is_silent(gale):
    aggregate = {"type": "aggregate", "by": ["text"], "window": "20ms", "fill": "60ms"}
    run = gale.start("run", gale.topology(chain({"type": "lines", "input": "-"}, aggregate)), stdin=subprocess.PIPE)
    run.feed("a\n")
    wait_until(lambda: len(run.rows) >= 4)
    assert [row["count"] for row in run.finish().rows] == [1, 0, 0, 0]


def test_a_live_run_outlasts_its_budget(gale, tmp_path):
    (tmp_path / "in.log").write_text("".join(f"{n:0200}\n" for n in range(60_000)))

    def run(bolt):
        tail = {"type": "tail", "files": tmp_path / "in.log", "reliable": False, "positions": tmp_path / bolt["type"]}
        run = gale.start("run", gale.topology(chain(tail, bolt)), "--memory", "12M", *cores(1))

        def executed():
            result = gale("stats", "test", status=None)
            return result.stdout and json.loads(result.stdout)["components"]["step1"]["executed"]

        wait_until(lambda: executed() == 60_000)
        return run.stop()

    rows = run({"type": "aggregate", "by": ["text"], "compute": {"count": "count", "again": "max(text)"}}).rows
    assert sum(row["count"] for row in rows) == 60_000
    assert [row["again"] for row in rows if row["again"] != row["text"]] == [f"{59_999:0200}"]
    top = run({"type": "top", "per": ["text"], "by": "text", "ties": True})
    assert 1000 < len(top.rows) < 60_000 and "some keys of a window lose rows" in top.errors


def first_instant(day, zone):
    return int(datetime.datetime.combine(day, datetime.time(), zone).timestamp())


def add_months(day, months):
    months += 12 * day.year + day.month - 1
    return datetime.date(months // 12, months % 12 + 1, 1)


DAY = datetime.timedelta(1)
CALENDARS = {
    "1d": lambda day: [(day, day + DAY)],
    "1w": lambda day: [(day - day.weekday() * DAY, day + (7 - day.weekday()) * DAY)],
    "1w/1d": lambda day: [(day - n * DAY, day + (7 - n) * DAY) for n in range(7)],
    "1mo": lambda day: [(add_months(day, 0), add_months(day, 1))],
    "3mo": lambda day: [(add_months(day, -((day.month - 1) % 3)), add_months(day, 3 - (day.month - 1) % 3))],
    "2mo/1mo": lambda day: [(add_months(day, -n), add_months(day, 2 - n)) for n in range(2)],
}


# Sao Paulo's clocks skipped midnight, Havana's repeat it, and Lord Howe's change by half an hour.
@pytest.mark.parametrize(
    "size, name, year",
    [
        ("1d", "Europe/Berlin", 2024),
        ("1d", "America/Sao_Paulo", 2017),
        ("1d", "America/Havana", 2023),
        ("1w", "Australia/Lord_Howe", 2050),
        ("1w/1d", "America/New_York", 1969),
        ("1mo", "Europe/Berlin", 2024),
        ("3mo", "Asia/Kolkata", 1968),
        ("2mo/1mo", None, 2024),
    ],
)
def test_windows_of_the_calendar(run, size, name, year):
    zone = zoneinfo.ZoneInfo(name or "UTC")
    first = first_instant(datetime.date(year, 1, 20), zone)
    times = range(first, first + 370 * 86400, 1800)
    counts = collections.Counter()
    for day, count in collections.Counter(datetime.datetime.fromtimestamp(t, zone).date() for t in times).items():
        for start, end in CALENDARS[size](day):
            counts[first_instant(start, zone), first_instant(end, zone)] += count
    options = dict(zip(["window", "slide"], size.split("/"))) | ({"time_zone": name} if name else {})
    aggregate = {"type": "aggregate", "compute": {"count": "count", "rate": "rate"}} | options
    rows = run([{"t": stamp(time)} for time in times], aggregate, fields={"t": "time"})
    assert rows == [
        {"window": stamp(start), "count": count, "rate": pytest.approx(count / (end - start), rel=1e-12)}
        for (start, end), count in sorted(counts.items())
    ]


def test_top_of_each_local_day(run):
    events = [{"t": f"2024-03-{day}T{hour:02}:00:00Z"} for day in (30, 31) for hour in range(24)]
    top = {"type": "top", "by": "t", "n": 1, "window": "1d", "time_zone": "Europe/Berlin"}
    assert [row["t"][8:13] for row in run(events, top, fields={"t": "time"})] == ["30T22", "31T21", "31T23"]


@pytest.mark.parametrize(
    "bolt, message",
    [
        ({"window": "1y"}, "window must be a duration such as 100us, 1.5s or 5m, or whole weeks or months"),
        ({"window": "0mo"}, "window must be from 1 to 1000"),
        ({"window": "1mo", "slide": "1d"}, "a whole number of slides"),
        ({"window": "1h", "time_zone": "Asia/Tokyo"}, "must be whole days, weeks or months"),
        ({"window": "1d", "time_zone": "Mars/Olympus"}, "expected a zone of the system's database"),
        ({"time_zone": "UTC"}, "a time zone needs a window"),
        ({"fill": "1s"}, "only windows can be empty"),
        ({"count_empty": True}, "the input has no windows"),
        ({"compute": {"a": "max_by(n)"}}, "expected max_by(FIELD, BY)"),
        ({"compute": {"a": "stddev(word)"}}, 'stddev needs a number, but "word" is text'),
        ({"type": "top", "by": "n", "per": ["kee"]}, 'no field "kee"'),
        ({"type": "top", "by": "n", "rank": "key"}, 'already has a field "key"'),
    ],
)
def test_wrong_options_are_refused(gale, bolt, message):
    assert message in gale("check", topology(gale, "-", {"type": "aggregate"} | bolt), status=2).stderr


def test_last_needs_event_time(gale):
    file = gale.topology(chain({"type": "lines", "input": "-"}, {"type": "aggregate", "compute": {"l": "last(text)"}}))
    assert "max_by(text, FIELD)" in gale("check", file, status=2).stderr


@pytest.mark.parametrize(
    "window, wait, loud, changes",
    [
        ("1d", "1d", ["03-31"], [("03-31", "04-01"), ("04-01", "04-02")]),
        ("1d", "3d", ["03-29", "03-30", "03-31"], [("03-29", "04-01"), ("04-01", "04-04")]),
        ("1d", "2d", ["10-24", "10-25"], [("10-24", "10-26"), ("10-26", "10-28")]),
        ("1d", "2d", ["10-27"], []),
        ("1mo", "0s", ["02-10"], [("02-01", "03-01"), ("03-01", "04-01")]),
        ("1w", "7d", ["03-27"], [("03-25", "04-01"), ("04-01", "04-08")]),
    ],
)
def test_an_alert_on_calendar_windows_changes_at_their_ends(gale, window, wait, loud, changes):
    """In Berlin, 31 March 2024 had 23 hours, and 27 October had 25."""

    def midnight(day):
        start = datetime.datetime.fromisoformat(f"2024-{day}").replace(tzinfo=zoneinfo.ZoneInfo("Europe/Berlin"))
        return stamp(int(start.timestamp()))

    days = [datetime.date(2024, 1, 1) + datetime.timedelta(number) for number in range(350)]
    text = "".join(json.dumps({"time": f"{day}T12:00:00Z", "n": int(str(day)[5:] in loud)}) + "\n" for day in days)
    windows = {"window": window, "time_zone": "Europe/Berlin", "compute": {"n": "sum(n)"}}
    bolts = {
        "rows": {"type": "parse", "from": "log", "fields": {"time": "time", "n": "u32"}, "time": "time"},
        "sums": {"type": "aggregate", "from": "rows"} | windows,
        "some": {"type": "project", "from": "sums", "keep": ["n"]},
        "loud": {"type": "alert", "from": "some", "when": "n > 0", "for": wait},
        "out": {"type": "print", "from": "loud"},
    }
    topology = gale.topology({"spouts": {"log": {"type": "lines", "input": "-"}}, "bolts": bolts})
    rows = gale.rows("run", topology, input=text)
    assert [(row["since"], row["at"]) for row in rows] == [tuple(map(midnight, change)) for change in changes]
