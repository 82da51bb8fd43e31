# SPDX-License-Identifier: BSD-3-Clause
"""How the collector spreads records over windows, and what it makes of clocks and of loss."""

import collections
import random
import signal

import pytest
from exporters import T0, Exporter, record, sample, seconds, sflow, topology, totals, v5, write_exports
from support import frame, wait_until


def test_a_long_record_is_spread_evenly(collect):
    datagrams = [Exporter().flows(record(T0, T0 + 60, 6000, 600_000), at=T0 + 60)]
    assert collect(datagrams, totals(window="10s")).by_window("bytes") == dict.fromkeys(range(0, 60, 10), 100_000)
    assert collect(datagrams, totals(window="20s", slide="10s")).by_window() == {-10: 1000, 50: 1000} | dict.fromkeys(range(0, 50, 10), 2000)
    assert collect(datagrams).column("packets") == [6000]
    assert collect(datagrams, spread="30s").column("packets", "records") == [(3000, 1), (3000, 0)]


@pytest.mark.parametrize("window", [0.007, 1, 13, 3600])
def test_the_parts_are_those_of_evenly_spaced_packets_and_add_up(collect, window):
    generator, router, datagrams, expected = random.Random(window), Exporter(), [], {}
    for at in range(60, 90):
        records = []
        for sport in range(10 * at, 10 * at + 10):
            first = at - generator.randrange(50_000) / 1000
            last = min(at, first + generator.choice([0, 0.001, generator.randrange(50_000) / 1000]))
            packets = generator.choice([1, 2, 3, generator.randrange(1, 300), 10**11 if last - first < 5 else 9])
            expected[sport] = (packets, packets * 40 + generator.randrange(1000), round(first, 3), round(last, 3))
            records.append(record(T0 + first, T0 + last, *expected[sport][:2], sport))
        datagrams.append(router.flows(*records, at=T0 + at))
    bolt = totals(["sport"], window=f"{round(window * 1000)}ms")
    bolt["compute"] |= {"first": "min(first)", "last": "max(last)", "records": "sum(records)"}
    parts = collections.defaultdict(list)
    for row in collect(datagrams, bolt).rows:
        assert row["packets"] and row["bytes"] >= 39 * row["packets"] and not row.keys() & {"late", "lossy", "partial"}
        parts[row["sport"]].append(row)
    assert parts.keys() == expected.keys()
    for sport, (packets, size, first, last) in expected.items():
        rows = sorted(parts[sport], key=lambda row: row["window"])
        assert [sum(row[name] for row in rows) for name in ("packets", "bytes", "records")] == [packets, size, 1]
        assert (seconds(rows[0]["first"]), seconds(rows[-1]["last"])) == (first, last)
        for row in rows if last > first and packets > 1 else ():
            start = seconds(row["window"])
            share = (min(start + window, last) - max(start, first)) / (last - first)
            assert abs(row["packets"] - share * packets) <= 2 + packets / 10**6


def test_months_begin_in_their_zone(collect):
    midnight = 1_701_368_100  # 1 December 2023 in Kathmandu
    datagrams = [Exporter().flows(record(midnight - 10, midnight + 30, 400), at=midnight + 30)]
    assert collect(datagrams, totals(window="1mo", time_zone="+05:45")).column("packets") == [100, 300]


def test_an_overdue_part_is_folded_into_the_oldest_window_or_shifted(collect):
    datagrams = [Exporter().flows(record(T0 - 40, T0 + 20, 600), at=T0 + 20)]
    folded = collect(datagrams, totals(window="10s"), lateness="20s")
    assert (folded.by_window(), folded.trouble()) == ({0: 500, 10: 100}, {"overdue_records": 1})
    shifted = collect(datagrams, totals(window="10s"), lateness="20s", overdue="shift")
    assert (shifted.by_window(), shifted.trouble()) == (dict.fromkeys(range(0, 60, 10), 100), {})


@pytest.mark.parametrize("skew", [3600, -3600, 100 - T0, 10**9])
def test_a_wrong_clock_is_corrected_and_harms_no_other(collect, skew):
    good, bad = Exporter(), Exporter(address="192.0.2.2")
    datagrams = []
    for at in range(T0 + 10, T0 + 200, 10):
        datagrams += [bad.flows(record(at + skew - 10, at + skew, 10), at=at, clock=at + skew), good.flows(record(at - 10, at, 1000), at=at)]
    result = collect(datagrams, totals(window="5s"))
    assert (result.by_window(), result.trouble()) == (dict.fromkeys(range(0, 190, 5), 505), {"wrong_clock": 19})
    assert "192.0.2.2 has a wrong clock" in result.errors


def test_a_record_from_the_future_ends_when_it_arrives(collect):
    assert collect([Exporter().flows(record(T0 + 9000, T0 + 9002, 10))], totals(window="1s")).by_window() == {-2: 5, -1: 5}


def stream(kind, count=40, start=0):
    """A datagram each second, with records of that second alone."""
    router, datagrams = Exporter(kind, sequence=start), []
    for n in range(count):
        at = T0 + n + 0.5
        if kind == 5:
            datagrams.append(v5([(1, 100, 10**6 + 1000 * n, 10**6 + 1000 * n, 6, 80)] * 3, at, (start + 3 * n) % 2**32, 10**6 + 1000 * n))
        elif kind == "sflow":
            datagrams.append(sflow(*[sample(frame(), 1)] * 3, at=at, sequence=(start + n) % 2**32))
        else:
            datagrams.append(router.flows(*[record(at)] * 3, at=at))
    return datagrams


@pytest.mark.parametrize(("kind", "lost"), [(5, {"lost_records": 6}), (9, {"lost_datagrams": 2}), (10, {"lost_records": 6}), ("sflow", {"lost_datagrams": 2})])
def test_a_gap_is_loss_but_reordering_a_wrap_and_a_restart_are_not(collect, kind, lost):
    datagrams = stream(kind, start=2**32 - 20)
    result = collect(datagrams[:24] + datagrams[26:], totals(window="10s"))
    assert (result.by_window("lossy"), result.trouble()) == ({0: False, 10: False, 20: True, 30: False}, lost)

    datagrams[14].at = datagrams[15].at + 0.1
    result = collect(sorted(datagrams, key=lambda datagram: datagram.at), totals())
    assert (result.column("packets", "lossy"), result.trouble()) == ([(120, False)], {"out_of_order": 1})

    for before in (5000, 3 * 2**30):
        result = collect(stream(kind, start=before)[:20] + stream(kind)[20:], totals())
        assert (result.column("packets", "lossy"), result.counters["restarts"]) == ([(120, False)], 1)


@pytest.mark.parametrize("kind", [5, 9, 10, "sflow"])
def test_a_repeated_datagram_counts_once(collect, kind):
    datagrams = stream(kind)
    repeated = datagrams[:1] + datagrams[:20] + datagrams[8:12] + datagrams[20:] + datagrams[-1:]
    result = collect(repeated, totals())
    assert (result.column("lossy", "packets"), result.trouble()) == ([(False, 120)], {"duplicates": 6})


def test_an_exporter_that_does_not_number_its_datagrams_may_send_equal_ones(collect):
    datagrams = [v5([(packets, 100, 0, 0, 6, 80)]) for packets in (1, 20, 20, 1)]
    result = collect(datagrams, totals())
    assert (result.column("packets"), result.counters["duplicates"]) == ([42], 0)


@pytest.mark.parametrize(("template_at", "every"), [(55, 1), (0, 60)], ids=["late template", "exports once a minute"])
def test_records_that_come_all_at_once_are_no_flood(gale, tmp_path, template_at, every):
    """Flows of five seconds add up to a steady 40k packets a second."""
    router, datagrams = Exporter(), []
    for at in range(0, 181, every):
        for age in random.Random(at).sample(range(15, 15 + every), every):
            data = router.data(record(T0 + at - age - 5, T0 + at - age, 40_000, 4_000_000))
            datagrams.append(router.message(router.template() if at == template_at else b"", data, at=T0 + at))
    command = ("run", "blackhole", "--exports", write_exports(tmp_path / "exports.pcap", datagrams), "--set", "prefixes=10.0.0.0/24")
    assert gale(*command).stdout == ""
    assert "raised" in gale(*command, "--set", "pps=30k").stdout


def test_samples_that_an_agent_dropped_are_loss(collect):
    datagrams = [sflow(sample(frame(), drops=drops), at=T0 + 10 * n + 5, sequence=n) for n, drops in enumerate((7, 7, 7, 9))]
    result = collect(datagrams, totals(window="10s"))
    assert (result.by_window("lossy"), result.trouble()) == ({0: False, 10: False, 20: True, 30: True}, {"lost_samples": 2})


def test_windows_that_close_while_data_waits_are_lossy(collect):
    router = Exporter(address="192.0.2.2")
    early, template = router.message(router.data(record(T0 + 12, packets=1000)), at=T0 + 12), router.message(router.template(), at=T0 + 27)
    result = collect(sorted([*stream(10), early, template], key=lambda datagram: datagram.at), totals(window="10s"), lateness="2s")
    assert result.by_window() == {0: 30, 10: 30, 20: 1030, 30: 30}
    assert result.by_window("lossy") == {0: False, 10: True, 20: True, 30: False}


def test_sampled_survives_later_bolts(collect):
    datagrams = [sflow(sample(frame(sport=1))), Exporter().flows(record(sport=2))]
    bolts = {"type": "project", "keep": ["sport", "packets", "bytes"]}, totals(["sport"], window="1s"), totals(["sport"])
    assert sorted(collect(datagrams, *bolts).column("sport", "sampled")) == [(1, True), (2, False)]


def test_a_step_back_of_the_capture_loses_nothing(collect):
    later = stream(9, 10)
    for datagram in later:
        datagram.at += 3600
    result = collect(later + stream("sflow", 10), totals(window="1s"))
    assert sum(result.column("packets")) == 60
    assert "time stepped back" in result.errors


@pytest.mark.parametrize("kind", ["sflow", "sampled", "long records"])
@pytest.mark.parametrize("pps", [30_000, 300_000])
def test_ddos_fires_on_a_flood_and_only_on_one(gale, tmp_path, kind, pps):
    router = Exporter()
    if kind == "sflow":
        datagrams = [sflow(sample(frame(), pps // 10), at=T0 + n / 10, sequence=n) for n in range(100)]
    elif kind == "sampled":
        datagrams = [v5([(pps // 1000, pps // 10, 999_000, 10**6, 17, 53)], T0 + n, n, sampling=1000) for n in range(10)]
    else:
        datagrams = [router.flows(record(T0 + n - 60, T0 + n, 10 * pps, 1000 * pps, n), at=T0 + n) for n in range(6)]
    rows = gale.rows("run", "ddos", "--exports", write_exports(tmp_path / "flood.pcap", datagrams))
    assert [(row["dst"], row["state"]) for row in rows] == [("10.0.0.2", "raised")] * (pps > 100_000)


def test_a_capture_is_exact_across_kills(gale, tmp_path):
    generator, routers, datagrams = random.Random(1), [Exporter(9), Exporter(10)], []
    for n in range(400):
        router, at = routers[n % 2], T0 + 60 + n
        data = router.data(*(record(at - generator.randrange(50), at, 9999, 10**6, generator.randrange(9)) for _ in range(30)))
        datagrams.append(router.message(*[router.template()] * (n % 100 in (10, 11)), data, at=at))
    bolts = totals(["sport"], window="100ms"), totals(["sport"], window="1m")
    path = topology(gale, {"exports": write_exports(tmp_path / "exports.pcap", datagrams)}, *bolts)
    expected = gale("run", path).stdout.splitlines()
    path.write_text(path.read_text().replace('"type": "print"', f'"type": "print", "file": "{tmp_path / "out"}"'))
    command = ("run", path, "--state", tmp_path / "state", "--checkpoint", "10ms")
    for lines in (1, len(expected) // 2):
        process = gale.start(*command)
        wait_until(lambda: (tmp_path / "out").read_text().count("\n") >= lines)
        process.stop(None, signal.SIGKILL)
    gale(*command)
    assert sorted((tmp_path / "out").read_text().splitlines()) == sorted(expected)
