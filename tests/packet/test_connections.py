# SPDX-License-Identifier: BSD-3-Clause
"""The rows of `connections`, on scripted connections and on seeded traffic."""

import collections
import gzip
import json
import random
import signal
import time

import pytest

from crafted import A, B, SECOND, START, on_lcores, pcap, stamp
from dialogues import client_hello, records
from traffic import COUNTS, MILLISECOND, Script, merged, random_traffic, sent

OPEN = ">S <SA >A "


@pytest.fixture
def track(gale, tmp_path):
    """track(scripts or a capture's bytes, **the bolt's options) gives the rows, by their start."""

    def run(scripts, *arguments, snap=None, **options):
        capture = tmp_path / "in.pcap"
        capture.write_bytes(scripts if isinstance(scripts, bytes) else
                            pcap((ns, data[:snap], len(data)) for ns, data in merged(scripts)))
        topology = gale.topology({
            "spouts": {"wire": {"type": "packets", "input": capture, "parallelism": options.pop("tasks", 2)}},
            "bolts": {"track": {"type": "connections", "from": "wire"} | options,
                      "out": {"type": "print", "from": "track"}}})
        rows = gale.rows("run", topology, *arguments)
        return sorted(rows, key=lambda row: (row["first"], row["sport"], json.dumps(row)))

    return run


def pick(rows, *fields):
    return [tuple(row.get(field) for field in fields) for row in rows]


def by_script(track, cases, *fields, **options):
    """Plays each key of `cases` on a port of its own. Each must give one row."""
    rows = track([Script(40000 + n).play(words) for n, words in enumerate(cases)], **options)
    rows.sort(key=lambda row: max(row["sport"], row["dport"]))
    return dict(zip(cases, pick(rows, *fields), strict=True))


def test_states_and_histories(track):
    cases = {
        ">S": ("S0", "S"),
        ">S >S >S": ("S0", "S"),
        ">S <RA": ("REJ", "Sr"),
        ">S >R": ("RSTOS0", "SR"),
        ">S <A >R": ("RSTOS0", "SaR"),
        ">S <SA": ("S1", "Sh"),
        ">S <S >SA <SA >A": ("S1", "SsA"),
        OPEN + ">A:9 <A <A:9 >FA <FA >A": ("SF", "ShADadFf"),
        OPEN + ">FA": ("S2", "ShAF"),
        OPEN + "<FA": ("S3", "ShAf"),
        OPEN + ">A:9 >RA": ("RSTO", "ShADR"),
        OPEN + "<R": ("RSTR", "ShAr"),
        OPEN + ">A:9 >R <R": ("RSTR", "ShADRr"),
        OPEN + ">R <R": ("REJ", "ShARr"),
        OPEN + ">FA <FA >R": ("SF", "ShAFfR"),
        OPEN + ">FA <A:9 >R <FA": ("SF", "ShAFdRf"),
        OPEN + ">R >R >R@7": ("RSTO", "ShARR"),
        OPEN + ">FRA": ("RSTO", "ShAI"),
        ">SF": ("SH", "Q"),
        OPEN + ">A:9 " + ">A:9@0 " * 10: ("S1", "ShADTT"),
        OPEN + "<A:9 >Aw0 >Aw0": ("S1", "ShAdW"),
        OPEN + "<FA >Aw0 >Rw0": ("RSTO", "ShAfR"),
        OPEN + "<A:9! <A:9 >A >A": ("S1", "ShAdg"),
        OPEN + "<A:9! >A <A:9 >A": ("S1", "ShAgd"),
        # These are taps on one direction, and captures that begin in mid-stream.
        ">S <SA! >A >A:9 <A:9! >A +9000 >FA": ("SH", "SADF"),
        ">S! <SA >A! <A:9 +9000 <FA": ("SHR", "^hdf"),
        ">S! <SA >R": ("RSTO", "^hR"),
        "<SA >S >A": ("S1", "^hSA"),
        ">A:9 <A": ("OTH", "Da"),
        ">A:9 <R": ("RSTRH", "Dr"),
        ">A:9 <A >FA <FA": ("SF", "DaFf"),
    }
    assert by_script(track, cases, "state", "history") == cases


def test_retransmissions_are_told_from_disorder(track):
    slow = ">S +50 <SA >A "
    cases = {
        OPEN + ">A:200 >A:200 <A": (0, 0, 0),  # across the wrap of its sequence numbers
        OPEN + ">A:200 >A:200@0 <A:5 <A:5@0": (2, 0, 0),
        OPEN + ">A:200 >A:200@100": (1, 0, 0),
        ">S >S <SA <SA >A >FA >FA@0": (3, 0, 0),
        slow + ">A:200@200 >A:200@0": (0, 1, 0),
        slow + ">A:200@200 +60 >A:200@0": (1, 0, 0),
        slow + ">A:200@200 >A:200@0 >A:200@0": (1, 1, 0),
        slow + ">A:10@40 >A:10@20 >A:10@0 >A:10@30 >A:10@10 >A:10@10": (1, 4, 0),
        OPEN + ">A:200 >A:1@199 >A@199": (0, 0, 0),  # keep-alives
        OPEN + "<A:9! <A:9 >A": (0, 0, 0),
        OPEN + "<A:9 >Aw0 <A:1 >Aw0 <A:1@9 >A": (0, 0, 2),
    }
    assert by_script(track, cases, "retransmits", "out_of_order", "zero_windows") == cases


def test_the_round_trip_is_that_of_a_handshake_that_was_seen(track):
    cases = {
        ">S +20 <SA >A >A": (21 * MILLISECOND,),
        ">S +1000 >S +20 <SA +2 >A:9": (22 * MILLISECOND,),
        ">S <SA": (0,),
        ">S <SA >RA": (0,),
        ">S! <SA >A": (0,),
        ">S <SA! >A": (0,),
        ">S <SA >A! +50 <A:9 >A": (0,),
    }
    assert by_script(track, cases, "rtt") == cases


@pytest.mark.parametrize("snap", [48, 54, 68])
def test_a_short_snap_length_changes_nothing_but_the_name(track, snap):
    hello = records(client_hello(b"a.example"))
    scripts = [Script().play(OPEN).segment(0, "A", hello).play("<A:900 <A:900@0 >FA <FA >A")]
    [whole] = track(scripts)
    assert pick([whole], "name", "retransmits", "history") == [("a.example", 1, "ShADdtFf")]
    assert [row | {"service": "tls"} for row in track(scripts, snap=snap)] == [whole | {"name": ""}]


def test_packets_without_flags_are_still_counted(track):
    rows = track([Script().play(OPEN + ">A:100")], snap=40)
    assert pick(rows, "state", "history", *COUNTS) == [("OTH", "", 3, 220, 1, 40)]


def test_who_began_a_connection_whose_start_was_missed(track):
    scripts = [Script(40000, 443).play("<A:9 >A"), Script(40001, 7777).play("<A:9 >A"),
               Script(8080, 80).play("<A:9"), Script(40002, 53).datagram(1),
               Script(123, 123).datagram(1), Script(68, 67, ("255.255.255.255", B)).datagram(1)]
    assert set(pick(track(scripts), "src", "sport", "dport", "state", "history")) == {
        (A, 40000, 443, "OTH", "^dA"), (B, 7777, 40001, "OTH", "Da"), (A, 8080, 80, "OTH", "^d"),
        (A, 40002, 53, "SHR", "^d"), (B, 123, 123, "S0", "D"), (B, 67, 68, "S0", "D")}


def test_a_port_that_is_used_again(track):
    first = Script().play(OPEN + ">FA <FA >A")
    second = Script(initial=(5, 6), now=first.now).play(OPEN + ">A:9")
    third = Script(initial=(7, 8), now=second.now).play(">S <RA >S <RA")
    unseen_syn = Script(initial=(9, 10), now=third.now).play(">S! <SA >A")
    assert pick(track([first, second, third, unseen_syn]), "history", "packets") == [
        ("ShAFf", 6), ("ShAD", 4), ("Sr", 2), ("Sr", 2), ("^hA", 2)]


@pytest.mark.parametrize("words, port, limit, options", [
    (">S +{} >S", 80, 5000, {}), (">S +2500 >S +{} >S", 80, 5000, {}), (">S +2501 >S +{} >S", 80, 40_000, {}),
    (">S +3000 >S <RA +{} <RA", 80, 5000, {}), (OPEN + ">R +{} <A", 80, 5000, {}), (OPEN + "+{} >A", 80, 300_000, {}),
    (OPEN + "+{} >A", 22, 3_600_000, {}), (OPEN + "+{} >A", 80, 20_000, {"tcp_idle": "20s"})])
def test_timeouts(track, words, port, limit, options):
    scripts = [Script(40000 + n, port).play(words.format(limit - 1 + n)) for n in (0, 1)]
    assert collections.Counter(row["sport"] for row in track(scripts, **options)) == {40000: 1, 40001: 2}


def test_a_client_that_backs_off_makes_one_connection(track):
    retries = ">S +1000 >S +2000 >S +4000 >S +8000 >S +16000 >S +32000 >S "
    cases = {retries: ("S0", 6), retries + "<SA >A +200000 >FA <FA": ("SF", 6)}
    assert by_script(track, cases, "state", "retransmits", interim="10m") == cases


def test_a_step_back_marks_what_it_cuts_and_warns_once(gale, tmp_path):
    """The step is known only after a second, and the connections go on in the meantime."""
    frames = merged([Script(40000 + n).play(OPEN + ">A +300 " * 20) for n in range(8)])
    (tmp_path / "in.pcap").write_bytes(pcap((ns - 1000 * SECOND * (ns > START + 3 * SECOND), data) for ns, data in frames))
    result = gale("connections", tmp_path / "in.pcap", *on_lcores(3))
    rows = [json.loads(line) for line in result.stdout.splitlines()]
    assert [row.get("partial") for row in rows if row["state"] == "S1"] == [True] * 8
    assert result.stderr.count("time stepped back") == 1


def test_time_that_steps_back_twice_is_left_no_earlier_than_it_began(gale, tmp_path):
    """Otherwise the unseen times before and after it would join, and mark its rows on some runs."""
    [(_, frame)] = merged([Script().play(">S")])
    times = [1000, 1001, 1002, 1003, 498, 500, 499, 100, 102]
    (tmp_path / "in.pcap").write_bytes(pcap((START + second * SECOND, frame) for second in times))
    assert f"stepped back from {stamp(START + 500 * SECOND)}" in gale("connections", tmp_path / "in.pcap").stderr


def test_udp_icmp_and_other_protocols(track):
    scripts = [Script().datagram(0).datagram(1, bytes(900), piece=400).play("+60000").datagram(0),
               Script().icmp(0, 8, size=900, piece=400, ident=1).icmp(1, 0, size=900, piece=400, ident=1),
               Script().icmp(1, 8).icmp(1, 3, 1).icmp(0, 1, 3), Script().datagram(0, b"x", 50).datagram(1, b"x", 50)]
    rows = pick(track(scripts), "src", "proto", "sport", "dport", "src_packets", "dst_packets", "state", "history")
    assert sorted(rows) == [
        (A, 1, 1, 3, 1, 0, "OTH", ""), (A, 1, 8, 0, 3, 3, "OTH", ""), (A, 17, 40000, 7777, 1, 0, "S0", "D"),
        (A, 17, 40000, 7777, 1, 3, "SF", "Dd"), (A, 50, 0, 0, 1, 1, "OTH", ""),
        (B, 1, 3, 1, 1, 0, "OTH", ""), (B, 1, 8, 0, 1, 0, "OTH", "")]


def test_interim_rows_cover_the_packets_since_the_last(track):
    long = Script().play(OPEN + "+4000 >A:9 +7000 >A:9@0 +100000 >FA <FA")
    rows = track([long, Script(40001).play(">S +4000 >S +4000 >S +4000 >S")], interim="10s")
    assert pick(rows, "first", "packets", "retransmits", "state", "interim", "continued") == [
        (stamp(START), 4, 0, "S1", True, False), (stamp(START), 4, 3, "S0", False, False),
        (stamp(START + 11002 * MILLISECOND), 1, 1, "S1", True, True),
        (stamp(START + 111002 * MILLISECOND), 2, 0, "SF", False, True)]


def test_a_row_of_late_packets_has_their_times(track):
    frames = merged([Script().play(OPEN + ">A"), Script(40001).play("+20000 >A >A >A")])
    late = track(pcap([*frames, (START, frames[3][1])]), interim="10s")
    assert pick([row for row in late if row["continued"]], "packets", "first", "last") == [(1, stamp(START), stamp(START))]


def test_a_stray_stamp_stretches_no_connection_and_a_step_back_cuts_the_open_ones(track):
    frames = merged([Script().play(OPEN + ">A +500 " * 8), Script(40001).play(OPEN + ">R")])
    frames[9] = (START + 10**6 * SECOND, frames[9][1])
    frames += merged([Script(40002, now=START - 1000 * SECOND).play(">A +500 " * 8)])
    rows = track(pcap(frames))
    assert all(row["first"][:16] == row["last"][:16] for row in rows)
    assert sum(row["packets"] for row in rows) == len(frames)
    assert [row.get("partial") for row in rows if row["sport"] == 40001] == [None]
    assert [row.get("partial") for row in rows if row["last"] == stamp(frames[-9][0])] == [True]


@pytest.mark.parametrize("seed", [1, 2, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(3, 30))])
def test_faulty_traffic_gives_the_same_rows_however_it_is_read(track, gale, tmp_path, seed):
    capture = random_traffic(seed, 700)
    rows = track(capture, tasks=1)
    assert sent(rows) == sent(gale.rows("flows", tmp_path / "in.pcap"))
    assert sum(bool(row["name"]) for row in rows) > 400
    assert track(capture, *on_lcores(3), tasks=3) == rows
    assert track(gzip.compress(capture, 1), *on_lcores(2), tasks=5, parallelism=3) == rows
    interim = track(capture, tasks=1, interim="7s")
    assert track(capture, *on_lcores(2), interim="7s") == interim
    assert sent(interim) == sent(rows)


@pytest.mark.parametrize("seed", [1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 8))])
def test_kills_change_no_row_or_log(gale, tmp_path, seed):
    (tmp_path / "in.pcap").write_bytes(random_traffic(seed, 1500))
    streams, state, rng = ("default", "dns", "tls"), tmp_path / "state", random.Random(seed)
    sinks = {name: {"type": "print", "from": [{"component": "track", "stream": name}], "file": tmp_path / name} for name in streams}
    topology = gale.topology({"spouts": {"wire": {"type": "packets", "input": tmp_path / "in.pcap", "loop": 24}},
                              "bolts": {"track": {"type": "connections", "from": "wire", "interim": "30s"}} | sinks})

    def finish(*options):
        gale("run", topology, *options)
        return [sorted((tmp_path / name).read_text().splitlines()) for name in streams]

    def newest():
        return max((int(path.name.split("-")[1]) for path in state.glob("checkpoint-[0-9]*")), default=0)

    expected, kills = finish(*on_lcores(1)), 0
    for lcores in (2, 1, 3, 2, 3):
        wanted = newest() + rng.randrange(2, 5)
        run = gale.start("run", topology, "--state", state, "--checkpoint", "1ms", *on_lcores(lcores))
        while newest() < wanted and run.poll() is None:
            time.sleep(0.001)
        kills += run.stop(None, signal.SIGKILL).returncode != 0
    assert finish("--state", state, *on_lcores(2)) == expected
    assert kills and all(expected)


def test_other_bolts_and_several_spouts_may_come_first(track, gale, tmp_path):
    scripts = [Script(40000 + n, now=START + n * 1000).play(OPEN + ">A:9 <A:1400 " * 9 + ">FA <FA") for n in range(200)]
    expected = track(scripts)
    for name, source in (("out", A), ("in", B)):
        address = bytes(map(int, source.split(".")))
        (tmp_path / name).write_bytes(pcap(frame for frame in merged(scripts) if frame[1][26:30] == address))
    spouts = {name: {"type": "packets", "input": tmp_path / name} for name in ("out", "in")}
    both = {"both": {"type": "packets", "input": [tmp_path / "out", tmp_path / "in"]}}
    for sources, bolts in ((spouts, {"track": {"type": "connections", "from": ["out", "in"]}}),
                           (both, {"some": {"type": "filter", "from": "both", "where": "ttl > 1"},
                                   "track": {"type": "connections", "from": "some"}})):
        topology = gale.topology({"spouts": sources, "bolts": bolts | {"print": {"type": "print", "from": "track"}}})
        assert sorted(gale.rows("run", topology, *on_lcores(2)), key=lambda row: row["sport"]) == expected


def test_input_that_is_not_packets_is_refused(gale):
    topology = gale.topology({"spouts": {"text": {"type": "lines", "input": __file__}},
                              "bolts": {"track": {"type": "connections", "from": "text"}}})
    assert "it takes the rows of a packets spout" in gale("check", topology, status=2).stderr


def flood(frames, count):
    """One connection's frames, again from so many addresses."""
    sources = (b"\x0b" + number.to_bytes(3, "big") for number in range(count))
    return [(START + 10 * n, data.replace(bytes([10, 0, 0, 1]), source))
            for n, source in enumerate(sources) for _, data in frames]


@pytest.mark.parametrize("attack", ["syns", "partial hellos"])
def test_a_flood_stays_inside_the_budget_with_exact_totals(gale, tmp_path, attack):
    one = Script(dport=443).play(">S")
    if attack != "syns":
        one.play("<SA").segment(0, "A", records(client_hello(b"x", padding=9000))[:150])
    frames = flood(one.frames, 120_000)
    honest = Script(40001, 80, ("10.9.9.9", B), now=START - SECOND).play(OPEN + "+2000 >FA <FA")
    (tmp_path / "in.pcap").write_bytes(pcap(sorted(frames + honest.frames, key=lambda frame: frame[0])))
    result = gale("connections", tmp_path / "in.pcap", "--by", "dport,state,name", "--memory", "24M", "--stats", tmp_path / "stats")
    rows = [json.loads(line) for line in result.stdout.splitlines()]
    assert sum(row["packets"] for row in rows) == len(frames + honest.frames)
    assert sum(row["bytes"] for row in rows) == sum(len(data) - 14 for _, data in frames + honest.frames)
    assert "connections are ended early" in result.stderr
    assert all(row.get("partial") for row in rows if row["dport"] == 443)
    if attack == "syns":
        assert pick([row for row in rows if row["dport"] == 80], "state", "packets", "partial") == [("SF", 5, None)]


def test_the_shipped_topologies(gale, tmp_path):
    hello = records(client_hello(b"a.example"))
    scripts = [Script(40000 + n, 443).play(f">S +{9 + n} <SA >A").segment(0, "A", hello).play(end)
               for n, end in enumerate(["<A:100 <A:100@0 >R", ">FA <FA", "+70000 >A:60 >FA <FA"])]
    scripts += [Script(50000 + n, 81).play(words) for n, words in enumerate([">S", ">S <RA", ">S >A >A:9"])]
    (tmp_path / "in.pcap").write_bytes(pcap(merged(scripts + [Script().datagram(0)])))

    def run(name, *fields):
        return pick(gale.rows("run", name, f"--set=input={tmp_path}/in.pcap", "--set=window=1d"), *fields)

    assert run("health", "dport", "connections", "failures", "resets", "retransmits", "rtt_p50_ms") == [
        (81, 3, 2, 0, 0, None), (443, 3, 0, 1, 1, 11)]
    assert run("names", "name", "connections", "packets") == [("a.example", 3, 20), ("", 4, 7)]
