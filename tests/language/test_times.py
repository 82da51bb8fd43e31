# SPDX-License-Identifier: BSD-3-Clause
"""Times as logs write them."""

import zoneinfo
from datetime import datetime, timedelta, timezone

import pytest
from test_transform import chain, lines


def read(gale, times, **options):
    """The times in UTC, without the Z and the zeros at the end of a fraction."""
    rows = gale.rows("run", chain(gale, {"t": "time"}, **options), input=lines({"t": time} for time in times))
    return [row["t"].rstrip("Z").rstrip("0").rstrip(".") for row in rows]


SPELLINGS = {
    1700000000123: ".123",
    "1700000000123456": ".123456",
    1700000000123456789: ".123456789",
    "1700000000123.5": ".1235",
    "1.700000000123e9": ".123",
    "1.7E+12": "",
    "Nov 14 22:13:20": "",
    "2023/11/14 22:13:20": "",
    "2023-11-14 22:13:20.123 UTC": ".123",
    "2023-11-14 23:13:20.5 +0100 CET": ".5",
    "Tue Nov 14 22:13:20.123456 2023": ".123456",
    "Tue Nov 14 22:13:20 UTC 2023": "",
    "Tue, 14 Nov 2023 17:13:20 -0500": "",
    "Tue 2023-11-14 22:13:20 UTC": "",
    "Nov 14 2023 22:13:20": "",
    "Nov 14 22:13:20 2023 GMT": "",
    "Nov 14, 2023 22:13:20.000000001 UTC": ".000000001",
    "2023 Nov 14 22:13:20": "",
    "14 Nov 2023 22:13:20.007": ".007",
    "14-Nov-2023 23:13:20 GMT+01:00": "",
    "14/Nov/2023 22:13:20": "",
    "2023.11.14 22:13:20,25": ".25",
    "14 november 2023 22:13:20": "",
    "20231114T221320Z": "",
    "Nov 14 2023 10:13:20 PM": "",
    "2023-11-15 12:13:20.5 am +0200": ".5",
    "Tue Nov 14 10:13:20 PM UTC 2023": "",
    "Tue 14 Nov 2023 10:13:20 PM UTC": "",
}


def test_spellings_that_need_no_option(gale):
    assert read(gale, SPELLINGS) == ["2023-11-14T22:13:20" + fraction for fraction in SPELLINGS.values()]


@pytest.mark.parametrize(
    "format, text, expected",
    [
        ("%d.%m.%Y %H:%M:%S", "01.02.2024 03:04:05,5", "2024-02-01T03:04:05.5"),
        ("%m/%d/%y %I:%M:%S.%f %p", "01/02/24 03:04:05.25 PM", "2024-01-02T15:04:05.25"),
        ("%p %I:%M %F", "am 12:30 2024-01-02", "2024-01-02T00:30:00"),
        ("%Y-%d-%m %T%z", "2024-01-02 03:00:00+01:30", "2024-02-01T01:30:00"),
        ("%Y%m%d", 20231114, "2023-11-14T00:00:00"),
        ("%Y %j", "2024 060", "2024-02-29T00:00:00"),
        ("seconds", 45244.5, "1970-01-01T12:34:04.5"),
        ("milliseconds", 1500, "1970-01-01T00:00:01.5"),
        ("spreadsheet", 45244.925925926, "2023-11-14T22:13:20"),
    ],
)
def test_a_given_format(gale, format, text, expected):
    assert read(gale, [text], time_format=format) == [expected]


def test_what_is_no_plausible_time_is_refused_with_the_option_for_it(gale):
    advice = dict.fromkeys([45244.93, 20231114, 2460263.4, 202311142213, 133444736000000000, "1e99"], "time_format")
    advice |= dict.fromkeys(["01/02/2024 10:00:00", "Feb 30 2023 10:00:00", "Nov 14 2023 13:13:20 PM"], "time_format")
    advice["2023-11-14 22:13:20 CET"] = "time_zone"
    unparsed = {"type": "project", "keep": "error", "from": {"component": "b1", "stream": "unparsed"}}
    rows = gale.rows("run", chain(gale, {"t": "time"}, unparsed), input=lines({"t": time} for time in advice))
    for row, (time, option) in zip(rows, advice.items(), strict=True):
        assert option in row["error"] and str(time) in row["error"]


@pytest.mark.parametrize(
    "options, message",
    [
        ({"time_zone": "Europe/Berln"}, "expected a zone"),
        ({"time_zone": "../../../etc/passwd"}, "expected a zone"),
        ({"time_format": "yyyy-MM-dd"}, "a format with a day and a month"),
        ({"time_format": "%F %Q"}, "after each %"),
    ],
)
def test_bad_options(gale, options, message):
    assert message in gale("check", chain(gale, {"t": "time"}, **options), status=2).stderr


@pytest.mark.parametrize("year", [1996, 2023, 2090])
@pytest.mark.parametrize("zone", ["Europe/Dublin", "America/New_York", "Australia/Lord_Howe", "America/Nuuk"])
def test_a_year_of_local_times_stays_in_order(gale, zone, year):
    times = [datetime(year, 1, 1, tzinfo=timezone.utc) + timedelta(minutes=15 * i) for i in range(96 * 366)]
    local = [f"{time.astimezone(zoneinfo.ZoneInfo(zone)):%F %T}" for time in times]
    assert read(gale, local, time_zone=zone) == [f"{time:%FT%T}" for time in times]


def test_skipped_and_repeated_hours_abbreviations_and_offsets(gale):
    expected = {
        "2023-03-26 02:30:00": "2023-03-26T01:30:00",
        "2023-10-29 02:30:00": "2023-10-29T00:30:00",
        "2023-10-29 02:29:00": "2023-10-29T00:29:00",
        "2023-10-29 02:31:00 CET": "2023-10-29T01:31:00",
        "2023-10-29 02:32:00 CEST": "2023-10-29T00:32:00",
        "2023-10-29T02:30:00Z": "2023-10-29T02:30:00",
        "14/Nov/2023:22:13:20 -0100": "2023-11-14T23:13:20",
        1700000000: "2023-11-14T22:13:20",
    }
    assert read(gale, expected, time_zone="Europe/Berlin") == list(expected.values())
    assert read(gale, ["2023-11-14"], time_zone="-03:30") == ["2023-11-14T03:30:00"]


def test_a_missing_year(gale):
    times = ["Dec 31 23:59:59", "Jan  1 00:00:01", "Dec 31 23:59:58", "Feb 29 00:00:00"]
    assert [time[:4] for time in read(gale, times, time_year=2019)] == ["2019", "2020", "2019", "2020"]
    past = [datetime.now(timezone.utc) - timedelta(days=days) for days in (0, 360, 30, 200)]
    assert read(gale, [f"{time:%b %e %T}" for time in past]) == [f"{time:%FT%T}" for time in past]
    assert read(gale, [f"{time:%b %e %T}" for time in past], time_zone="+00:00") == [f"{time:%FT%T}" for time in past]
    sparse = ["Jan 10 10:00:00", "Dec 20 10:00:00", "Aug  1 10:00:00"]
    assert [time[:4] for time in read(gale, sparse, time_year=2019)] == ["2019", "2019", "2020"]


def test_a_quiet_log_stays_in_the_second_pass(gale):
    times = [f"2023-10-29 {time}:00" for time in ("02:55", "02:00", "02:05", "02:56")]
    assert [time[11:16] for time in read(gale, times, time_zone="Europe/Berlin")] == ["00:55", "01:00", "01:05", "01:56"]


@pytest.mark.parametrize("zone, hour", [(":Asia/Tokyo", "03"), ("JST-9", "03"), ("CET-1CEST,M3.5.0,M10.5.0/3", "10")])
def test_the_local_zone_follows_tz(gale, monkeypatch, zone, hour):
    monkeypatch.setenv("TZ", zone)
    path = chain(gale, {"t": "time"}, time_zone="local")
    [row] = gale.rows("run", path, input=lines([{"t": "2023-07-01 12:00:00"}]))
    assert row["t"][11:13] == hour


@pytest.fixture(params=["tail", "lines"])
def two_logs(request, gale, tmp_path):
    """two_logs(times, bolt, options of parse) runs on two files that both hold those times."""

    def run(times, bolt, **options):
        files = [str(tmp_path / name) for name in ("a.log", "b.log")]
        for name in files:
            (tmp_path / name).write_text(lines({"t": time} for time in times))
        spout = {"files": files, "follow": False} if request.param == "tail" else {"input": files}
        bolts = {
            "p": {"type": "parse", "from": "log", "fields": {"t": "time"}, **options},
            "b": {"from": "p", **bolt},
            "out": {"type": "print", "from": "b"},
        }
        return gale.rows("run", gale.topology({"spouts": {"log": {"type": request.param, **spout}}, "bolts": bolts}))

    return run


def test_two_logs_of_one_period_do_not_step_time_back(two_logs):
    count = {"type": "aggregate", "window": "10m", "compute": {"n": "count"}}
    rows = two_logs([1700000400 + i / 10 for i in range(30000)], count, time="t")
    assert sum(row["n"] for row in rows) == 60000
    assert len([row for row in rows if not row.get("late")]) == 5
    assert not any(row.get("partial") for row in rows)


def test_each_file_starts_in_the_given_year(two_logs):
    rows = two_logs(["Mar  1 10:00:00", "Dec  1 10:00:00"], {"type": "project", "keep": "t"}, time_year=2019)
    assert [row["t"][:4] for row in rows] == ["2019"] * 4


def test_a_log_among_others_can_still_step_time_back(two_logs):
    count = {"type": "aggregate", "window": "10m", "compute": {"n": "count"}}
    rows = two_logs([1700000400 + i % 1500 for i in range(3000)], count, time="t")
    assert sum(row["n"] for row in rows) == 6000
    assert any(row.get("partial") for row in rows)


def test_more_origins_than_are_remembered(gale, tmp_path):
    files = [tmp_path / f"{i}" for i in range(4200)]
    for file in files:
        file.write_text(lines([{"t": "Dec  1 10:00:00"}, {"t": "Mar  1 10:00:00"}]))
    bolts = {
        "p": {"type": "parse", "from": "log", "fields": {"t": "time"}, "time_year": 2019},
        "out": {"type": "print", "from": "p"},
    }
    path = gale.topology({"spouts": {"log": {"type": "lines", "input": list(map(str, files))}}, "bolts": bolts})
    assert [row["t"][:4] for row in gale.rows("run", path)] == ["2019", "2020"] * len(files)
