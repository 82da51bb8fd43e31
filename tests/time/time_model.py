# SPDX-License-Identifier: BSD-3-Clause
"""What a topology must print, by the rules of gale/time.h and the manual. It sees the whole input
at once, so it has no batches, tasks or markers.

A stream is a list of timelines, with one more after each step back. A row is a dict. Its `arrival`
is the later of its `time` and the watermark at which it came."""

import dataclasses
import itertools
import math
from collections import defaultdict

SECOND = 10**9
FAR = 60 * SECOND
STEP_ROWS = 1000


@dataclasses.dataclass
class Timeline:
    rows: list = dataclasses.field(default_factory=list)
    watermark: float = -math.inf  # the last
    start: float = -math.inf  # the time from start up to stop was seen
    stop: float = math.inf
    repeated: tuple = ()  # (from, to) pairs
    stray_from: float = math.inf

    def covered(self, start, stop):
        return max(0, min(stop, self.stop) - max(start, self.start))

    def gap_end(self, start, stop):
        """The end of the last gap that makes this stretch partial, or None."""
        gaps = [(-math.inf, self.start), (self.stop, math.inf), *self.repeated]
        return max((to for since, to in gaps if since < stop and start < to), default=None)

    def is_real(self, start, stop):
        return self.covered(start, stop) and start < self.stray_from


def at_most_four(stretches):
    """Joins the two nearest if there are more."""
    stretches = sorted(stretches, key=lambda stretch: stretch[0])
    if len(stretches) > 4:
        at = min(range(4), key=lambda n: max(0, stretches[n + 1][0] - stretches[n][1]))
        (start, end), (_, other_end) = stretches[at : at + 2]
        stretches[at : at + 2] = [(start, max(end, other_end))]
    return stretches


def stamp(rows, lateness):
    """The stream of a source whose rows have these times."""
    far = FAR + lateness
    stream = [Timeline()]
    first = []  # stamps that are too few to trust
    now = previous = settled = earliest = -math.inf
    runs = []  # of far stamps since the last near one, each run later than the one before
    seen, unbroken = [], None  # stretches that time has covered, and where the current one began
    for row in rows:
        time = row["time"]
        if now == -math.inf:
            first = [time] if first and time < first[-1] - far else [*first, time]
            earliest = settled = unbroken = first[0]
            if len(first) < 3 and abs(time - earliest) < SECOND:
                previous = time
                stream[-1].rows.append(row | {"arrival": time})
                continue
            now = min(earliest, previous)

        now, step = max(now, min(time, previous)), None
        if abs(time - now) <= far:
            runs, previous = [], time
        elif runs and abs(time - runs[-1][-1]) <= far:
            runs[-1].append(time)
            if len(runs[-1]) == STEP_ROWS or abs(time - runs[-1][0]) >= SECOND:
                step, jump, runs = min(runs[-1][-2:]), runs[0][0], []
        else:
            runs = [*runs, [time]] if runs and time > runs[-1][-1] else [[time]]
            sparse = len(runs) > 1 and runs[-2][-1] > now and now - settled < SECOND
            if sparse or len(runs) > 2:
                step, jump = runs[-2][-1], runs[0][0]

        if step is not None:
            seen = at_most_four([*seen, (unbroken, max(now, previous) + 1)])
            unbroken = time if step < now else min(max(jump, now), step)
            if step < now:
                stream[-1].watermark, stream[-1].stop = now - lateness, max(now, previous) + 1
                stream.append(Timeline(start=time, repeated=tuple(seen)))
            now = settled = step
            previous = step if runs else time
        stream[-1].rows.append(row | {"arrival": max(time, now - lateness)})
    stream[-1].watermark = now - lateness
    stream[-1].stray_from = max(now, previous, runs[-1][-1] if runs else now) + far
    return stream


def stamp_capture(rows, lateness):
    """A capture is read ahead, so its first stamps are not believed if they are far ahead of the
    first run that is as long as a step. Time then starts as if a second of input had come."""
    far, times = FAR + lateness, [row["time"] for row in rows]
    typical, run = sorted(times)[(len(times) - 1) // 2], []
    for time in times:
        run = [*run, time] if run and abs(time - run[-1]) <= far else [time]
        if len(run) == STEP_ROWS or abs(time - run[0]) >= SECOND:
            typical = run[0]
            break
    strays = next(n for n, time in enumerate(times) if time <= typical + far)
    if not strays:
        return stamp(rows, lateness)
    start = min(time for time in times[strays : strays + 2] if abs(time - times[strays]) <= far)
    stream = stamp([{"time": start - SECOND}, {"time": start}, {"time": start}, *rows], lateness)
    del stream[0].rows[:3]
    return stream


def merge_times(rows):
    """A short run of rows that are far ahead is merged with the row after it."""
    last = -math.inf
    for index, row in enumerate(rows):
        time = row["arrival"]
        for later in rows[index + 1 : index + STEP_ROWS] if time > last + FAR else []:
            if later["arrival"] < time - FAR:
                time = later["arrival"]
                break
            if later["arrival"] >= time + SECOND:
                break
        yield (last := time)


def merge(*streams):
    """The next row is the earliest of the inputs' next rows, and a tie goes to the first input."""
    if len(streams) == 1:
        return streams[0]
    merged = []
    for timelines in itertools.zip_longest(*streams):
        timelines = [timeline for timeline in timelines if timeline]
        queues = [[*zip(merge_times(each.rows), each.rows)][::-1] for each in timelines]
        rows = []
        while any(queues):
            rows.append(min(filter(None, queues), key=lambda queue: queue[-1][0]).pop()[1])
        merged.append(
            Timeline(
                rows,
                max(each.watermark for each in timelines),
                max(each.start for each in timelines),
                min(each.stop for each in timelines),
                sum((each.repeated for each in timelines), ()),
                max(each.stray_from for each in timelines),
            )
        )
    return merged


def each_timeline(function):
    """Makes a function of streams from one that returns a timeline's rows and last watermark."""

    def apply(stream, *arguments, **options):
        results = (function(timeline, *arguments, **options) for timeline in stream)
        return [dataclasses.replace(old, rows=new[0], watermark=new[1]) for old, new in zip(stream, results)]

    return apply


@each_timeline
def select(timeline, condition):
    return [row for row in timeline.rows if condition(row)], timeline.watermark


@each_timeline
def project(timeline, compute):
    return [row | compute(row) for row in timeline.rows], timeline.watermark


def sum_up(rows):
    return {
        "rows": len(rows),
        "value": sum(row["value"] for row in rows),
        "partial": any(row.get("partial") for row in rows),
    }


def total(stream, keyed):
    groups = defaultdict(list) if keyed else {None: []}
    for timeline in stream:
        for row in timeline.rows:
            groups[row["key"] if keyed else None].append(row)
    return [Timeline([{"key": key} | sum_up(rows) for key, rows in groups.items()])]


@each_timeline
def windows(timeline, keyed, length, slide):
    groups = defaultdict(list)
    for row in timeline.rows:
        pane, arrived = row["time"] // slide * slide, row["arrival"] // slide * slide
        for start in range(pane + slide - length, pane + slide, slide):
            late = (pane, arrived) if arrived >= start + length else None
            groups[start, late, row["key"] if keyed else None].append(row)

    results = []
    watermark = timeline.watermark
    if watermark > -math.inf:
        watermark += slide - length - watermark % slide
    for (start, late, key), rows in groups.items():
        result = sum_up(rows) | {"key": key, "time": start, "late": bool(late)}
        result["arrival"] = late[1] + slide - length if late else start
        result["partial"] |= timeline.gap_end(start, start + length) is not None
        result["rate"] = len(rows) * SECOND / (timeline.covered(start, start + length) or length)
        results.append(result)
        if not late and timeline.is_real(start, start + length):
            watermark = max(watermark, start + slide)
    return sorted(results, key=lambda row: row["arrival"]), watermark


def records(stream, rows=math.inf, idle=math.inf, max_age=math.inf):
    """Records that only count rows go on across a step back."""
    results, open_records = [], {}

    def end(key, reason, time, partial=False):
        result = sum_up(open_records.pop(key)) | {"key": key, "reason": reason}
        result["partial"] |= partial
        results[-1].rows.append(result | {"time": time, "arrival": time})

    def deadline(members):
        by_age, by_idle = members[0]["arrival"] + max_age, max(row["arrival"] for row in members) + idle
        return ("max_age", by_age) if by_age <= by_idle else ("idle", by_idle)

    for timeline in stream:
        step, watermark = min(min(idle, max_age) / 256, SECOND // 10) // 1, timeline.watermark
        if watermark > -math.inf:
            watermark -= watermark % int(step)
        results.append(dataclasses.replace(timeline, rows=[], watermark=watermark))
        for row in timeline.rows:
            key, time, now = row["key"], row["time"], row["arrival"]
            if members := open_records.get(key):
                first, last = min(each["time"] for each in members), max(each["time"] for each in members)
                if now >= deadline(members)[1]:
                    end(key, *deadline(members))
                elif max(first - time, time - last) >= idle:
                    end(key, "idle", now)
                elif max(last, time) - min(first, time) >= max_age:
                    end(key, "max_age", now)
            open_records.setdefault(key, []).append(row)
            if len(open_records[key]) == rows:
                end(key, "rows", now)
        if min(idle, max_age) == math.inf and timeline is not stream[-1]:
            continue
        for key, members in [*open_records.items()]:
            reason, time = deadline(members)
            if time <= timeline.watermark:
                end(key, reason, time)
            else:
                last = max(row["time"] for row in members)
                end(key, "end", max(last, timeline.watermark), time > timeline.stop)
    return results


@each_timeline
def in_order(timeline, *ties):
    """What records and alerts do first to rows that another bolt has emitted in no fixed order."""
    return sorted(timeline.rows, key=lambda row: [row[name] for name in ("arrival", "time", *ties)]), timeline.watermark


@each_timeline
def top(timeline, count, rank, length=1):
    """Without a length, the rows are those of windows already."""
    groups = defaultdict(list)
    for row in timeline.rows:
        window = row["time"] // length
        groups[window, row.get("late") or row["arrival"] // length > window].append(row)
    return [row for rows in groups.values() for row in sorted(rows, key=rank)[:count]], timeline.watermark


@dataclasses.dataclass
class Alert:
    """The state of one key."""

    raised: bool = False
    holding: bool = False
    since: int = 0  # when it began, or ceased, to hold
    until: int = 0  # the end of the last row that held
    unseen: int = 0  # how much of the time between those


def alerts(stream, keyed, condition, after, clear_after, period=0, silence=0):
    """With a period, each row stands for a window that starts at its time."""
    results, states = [], defaultdict(Alert)
    wait, unit = max(clear_after, period), period or 1

    def toggle(key, time):
        state = states[key]
        state.raised = not state.raised
        results.append({"key": key, "raised": state.raised, "since": state.since, "time": time})

    def pass_time(timeline, key, now):
        state = states[key]
        if state.holding and now > state.until + silence:
            state.holding, state.since = False, state.until + silence
        while state.raised and not state.holding and state.since + wait <= now:
            gap_end = timeline.gap_end(state.since, state.since + wait) if period else None
            if gap_end == math.inf:
                break
            if gap_end is None:
                toggle(key, state.since + wait)
            else:
                state.since = -(-gap_end // unit) * unit

    left_at = None
    for timeline in stream:
        for state in states.values() if left_at is not None else []:
            state.since += timeline.start // unit * unit - left_at
            state.until += timeline.start // unit * unit - left_at
        latest = -math.inf
        for row in timeline.rows:
            key, time = row["key"] if keyed else None, row["arrival"]
            if row.get("late") or (period and not timeline.is_real(time, time + period)):
                continue
            state, latest = states[key], time
            pass_time(timeline, key, time)
            if not condition(row):
                if not period and state.holding:
                    state.holding, state.since = False, time
                    pass_time(timeline, key, time)
                elif row.get("partial") and state.raised and state.until <= time:
                    state.holding, state.since = False, time + period
                continue
            if not (state.holding or state.raised) or state.until - period > time + FAR:
                state.since, state.until, state.unseen = time, time, 0
            if time + period > state.until:
                state.unseen += period - timeline.covered(time, time + period)
            state.holding, state.until = True, max(state.until, time + period)
            if not state.raised and state.until - state.since - state.unseen >= after:
                toggle(key, state.until)
        left_at = timeline.watermark
        if timeline.is_real(latest, latest + 1):
            left_at = max(left_at, latest + period)
        for key in states:
            pass_time(timeline, key, left_at)
    return [Timeline(results)]
