# SPDX-License-Identifier: BSD-3-Clause
"""Formats, pipes, several files, damage, and the same answer on any number of lcores."""

import collections
import functools
import gzip
import lzma
import os
import random
import resource
import signal
import struct
import subprocess

import pytest

import support
from crafted import (SECOND, START, Pcapng, ethernet, flows, ipv4, on_lcores, pcap, stamp, totals,
                     udp, windowed_model)

COMPRESSORS = {
    "gzip": gzip.compress,
    "xz": functools.partial(lzma.compress, preset=0),
    "zstd": lambda data: subprocess.check_output(["zstd", "-c"], input=data),
}


@functools.cache
def datagram(sport, size=0):
    return ethernet(ipv4(udp(sport, payload=random.Random(sport).randbytes(size))))


def steady(count, step=1000, start=START, size=0):
    return [(start + n * step, datagram(n % 100, size)) for n in range(count)]


def counted(rows):
    return sum(row["packets"] for row in rows)


def by_window(rows):
    found = collections.Counter()
    for row in rows:
        found[row["window"], row["sport"], row.get("late", False)] += row["packets"]
    return found


@pytest.mark.parametrize("order", "<>")
def test_sections_interfaces_and_resolutions(gale, tmp_path, order):
    one, two = Pcapng(order), Pcapng("<>".replace(order, ""))
    capture = b"".join([
        one.section(), one.interface(resolution=3), one.interface(101, 0x80 | 20, offset=100),
        one.packet(1500, datagram(1)),
        one.block(4, "", rest=bytes(300_000)),  # names: longer than two pieces
        one.packet(3 << 19, ipv4(udp(2)), 1),
        two.section(), two.interface(101, resolution=12),
        two.packet(2_000_000_000_999, ipv4(udp(3))),
        two.block(3, "I", 28, rest=ipv4(udp(4))),
        two.block(2, "HH4I", 0, 7, 0, 5000, 28, 28, rest=ipv4(udp(5))),
    ])
    times = {row["sport"]: row["first"] for row in flows(gale, tmp_path, capture).rows}
    expected = {1: 1.5, 2: 101.5, 3: 2, 4: 2, 5: 5e-9}
    assert times == {sport: stamp(round(seconds * SECOND)) for sport, seconds in expected.items()}


def test_unsupported_links(gale, tmp_path):
    blocks = Pcapng()
    start = blocks.section() + blocks.interface(187)
    for content in pcap(steady(1), link=187), start + blocks.packet(0, datagram(1)):
        (tmp_path / "bluetooth").write_bytes(content)
        result = gale("flows", tmp_path / "bluetooth", status=1)
        assert "link type BLUETOOTH_HCI_H4 (187) is not supported" in result.stderr and not result.stdout
    mixed = start + blocks.interface() + blocks.packet(0, datagram(1)) + blocks.packet(0, datagram(2), 1)
    result = flows(gale, tmp_path, mixed, status=1)
    assert (counted(result.rows), result.books["non_ip"]) == (1, 1) and "BLUETOOTH_HCI_H4" in result.stderr


@functools.cache
def awkward(seed):
    """A capture of many pieces with all that depends on what came before, and what it holds."""
    rng, now, packets, keys, firsts = random.Random(seed), START, [], [], {}
    decoy = pcap(steady(20))[24:]
    for _ in range(20_000):
        now += rng.randrange(10**7)
        time = now + rng.choices([0, -rng.randrange(5 * SECOND), 999 * SECOND], [980, 20, 0.1])[0]
        sport, ident, kind = rng.randrange(1, 20), rng.randrange(300), rng.random()
        if kind < 0.02:
            frame, firsts[ident] = ethernet(ipv4(udp(sport), ident=ident, place=0x2000)), (time, sport)
        elif kind < 0.06:
            frame = ethernet(ipv4(bytes(8), ident=ident, place=1))
            then, sport = firsts.get(ident, (0, 0))
            sport = sport if abs(time - then) <= 60 * SECOND else 0
        elif kind < 0.0602:
            frame = ethernet(ipv4(udp(sport) + decoy * 200, length=0))
        else:
            frame = ethernet(ipv4(udp(sport, payload=decoy))) if kind < 0.08 else datagram(sport)
        packets.append((time, frame))
        keys.append((time, sport))
    return packets, windowed_model(keys, 2 * SECOND)


def as_sections(packets):
    parts = []
    for n, (time, frame) in enumerate(packets):
        if n % 3000 == 0:
            blocks = Pcapng("<>"[n // 3000 % 2])
            parts += [blocks.section(), blocks.interface(offset=n), blocks.interface(101)]
            offset = n * SECOND
        parts.append(blocks.packet(time, frame[14:], 1) if n % 2 else blocks.packet(time - offset, frame))
    return b"".join(parts)


@pytest.mark.parametrize("seed, encode, options", [
    (1, pcap, ()),
    (2, as_sections, ()),
    (1, lambda packets: gzip.compress(pcap(packets, order=">"), 1), ()),
    (2, pcap, ("--loop", "1")),
], ids=["pcap", "pcapng", "stream", "memory"])
def test_any_number_of_lcores_agrees_with_the_model(gale, tmp_path, seed, encode, options):
    packets, expected = awkward(seed)
    assert any(late for _, _, late in expected)
    content, outputs = encode(packets), []
    for lcores in 1, 2, 5:
        result = flows(gale, tmp_path, content, "--every", "2s", *on_lcores(lcores), *options)
        assert by_window(result.rows) == expected
        outputs.append(sorted(result.stdout.splitlines()))
    assert outputs[0] == outputs[1] == outputs[2]


@pytest.mark.parametrize("options", [(), ("--pcapng", "--full")])
def test_generated_traffic_has_its_totals(gale, build, tmp_path, options):
    capture, expected = tmp_path / "made", tmp_path / "totals"
    subprocess.run([build / "perf" / "gale-traffic", capture, "--totals", expected, *options,
                    *"--packets 30000 --flows 999 --churn 0.05 --tunnels 0.2 --fragments 0.1".split()],
                   check=True)
    rows = gale.rows("flows", capture, "--inner", *on_lcores(3))
    assert totals(rows) == totals(support.json_lines(expected.read_text()))
    assert counted(rows) == 30000


@pytest.mark.parametrize("compress", COMPRESSORS.values(), ids=COMPRESSORS)
def test_compression(gale, tmp_path, compress):
    rng = random.Random(1)
    plain = pcap((START + n, ethernet(ipv4(udp(n % 9) + rng.randbytes(200)))) for n in range(3000))
    expected = totals(flows(gale, tmp_path, plain).rows)
    whole = compress(plain)
    assert totals(gale.rows("flows", "-", input=whole)) == expected
    assert totals(flows(gale, tmp_path, compress(plain[:999]) + compress(plain[999:])).rows) == expected

    cut = flows(gale, tmp_path, whole[: len(whole) // 2], status=1)
    assert 1000 < counted(cut.rows) < 1600 and "cut off" in cut.stderr
    flipped = bytearray(whole)
    flipped[len(whole) // 2] ^= 1
    assert "damaged" in flows(gale, tmp_path, bytes(flipped), status=1).stderr


@pytest.mark.parametrize("encode", [pcap, as_sections])
@pytest.mark.parametrize("lcores", [1, 2])
def test_cut_off(gale, tmp_path, encode, lcores):
    packets = steady(9000)
    whole = len(encode(packets[:-1]))
    for rest in 3, 30:
        result = flows(gale, tmp_path, encode(packets)[: whole + rest], *on_lcores(lcores), status=1)
        assert counted(result.rows) == 8999
        assert f"capture: cut off at byte {whole}, after 8999 packets" in result.stderr


def test_damage_ends_the_file(gale, tmp_path):
    good = pcap(steady(5000))
    result = flows(gale, tmp_path, good + struct.pack("<4I", 0, 0, 1 << 30, 0) + good[24:], status=1)
    assert counted(result.rows) == 5000 and f"damaged at byte {len(good)}" in result.stderr


def test_truncated_while_it_is_read(gale, tmp_path):
    capture = tmp_path / "capture"
    capture.write_bytes(pcap(steady(15_000, step=SECOND // 100, size=1400)))  # far more than is read ahead
    process = gale.start("flows", capture, "--every", "1s", "--rate", "4000")
    support.wait_until(lambda: process.output)
    os.truncate(capture, 24)
    assert "truncated while it was read" in process.finish(1).errors


@pytest.mark.parametrize("content, message", [
    (None, "No such file"), (b"", "empty"), (b"src,dst\n" * 9, "not a pcap"),
    (gzip.compress(b"text" * 9), "not a pcap"), (pcap([])[:9], "cut off at byte 0"),
], ids=["missing", "empty", "text", "compressed text", "half a header"])
def test_no_capture(gale, tmp_path, content, message):
    good, bad = tmp_path / "good", tmp_path / "bad"
    good.write_bytes(pcap(steady(3)))
    if content is not None:
        bad.write_bytes(content)
        assert message in gale("flows", "-", input=content, status=1).stderr
    result = gale("flows", good, bad, "--format", "csv", status=1)
    (line,) = result.stderr.splitlines()
    assert str(bad) in line and message in line and not result.stdout


def test_no_packets(gale, tmp_path):
    for options in (), ("--loop", "3"):
        assert flows(gale, tmp_path, pcap([]), *options).rows == []


def test_files_are_merged_by_time(gale, tmp_path):
    rng, packets = random.Random(3), steady(24_000, step=SECOND // 100)
    # Rotated files, then five that overlap; one has a lone jump, and one a frame above 128 KiB.
    files = [packets[:7000], packets[7000:7001], packets[7001:14000], [], [], [], [], [], []]
    for packet in packets[14000:]:
        files[rng.randrange(4, 9)].append(packet)
    files[4].insert(9, (START + 9999 * SECOND, datagram(100)))
    files[5].insert(1, (files[5][0][0], datagram(100) + bytes(200_000)))
    rng.shuffle(files)
    folder = tmp_path / "captures"
    (folder / "more").mkdir(parents=True)
    for n, content in enumerate(map(pcap, files)):
        (folder / ("more" if n % 2 else "") / str(n)).write_bytes(content if n % 3 else gzip.compress(content))
    (folder / "notes.txt").write_text("taken at the core switch")

    result = gale("flows", folder, "--every", "1s")
    expected = collections.Counter(
        (stamp(time - time % SECOND), int.from_bytes(frame[34:36]), False) for file in files for time, frame in file)
    assert by_window(support.json_lines(result.stdout)) == expected
    assert "notes.txt" in result.stderr


def test_more_files_than_descriptors(gale, tmp_path):
    for n in range(300):
        (tmp_path / f"{n}.pcap").write_bytes(pcap(steady(1, start=START - n)))
    limit = functools.partial(resource.setrlimit, resource.RLIMIT_NOFILE, (200, 200))
    assert counted(gale.rows("flows", *tmp_path.glob("*.pcap"), preexec_fn=limit)) == 300


def test_a_cut_file_does_not_hide_the_others(gale, tmp_path):
    (tmp_path / "1").write_bytes(pcap(steady(10))[:-1])
    result = gale("flows", tmp_path / "1", "-", input=pcap(steady(20, start=START + SECOND)), status=1)
    assert counted(support.json_lines(result.stdout)) == 29 and "cut off" in result.stderr


def test_a_pipe_shows_windows_as_they_close(gale):
    process = gale.start("flows", "-", "--every", "1s", stdin=subprocess.PIPE)
    for byte in pcap(steady(4, step=SECOND)):
        process.feed(bytes([byte]))
    support.wait_until(lambda: process.rows)
    assert [row["window"] for row in process.rows] == [stamp(START)]
    assert counted(process.stop(how=signal.SIGINT).rows) == 4


def test_a_named_pipe_without_a_writer_can_be_stopped(gale, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert gale("flows", tmp_path / "pipe", "--duration", "50ms").stdout == ""


def test_loop_shifts_time(gale, tmp_path):
    result = flows(gale, tmp_path, pcap(steady(10, step=SECOND // 10)), "--loop", "50", "--every", "1s",
                   "--by", "none")
    assert [(row["window"], row["packets"]) for row in result.rows] == [
        (stamp(START + n * SECOND), 10) for n in range(50)]


def test_a_stop_counts_a_prefix(gale, tmp_path):
    result = flows(gale, tmp_path, pcap(steady(9000)), "--loop", "99999999", "--duration", "100ms",
                   "--by", "none", *on_lcores(2))
    assert all(row["last"] == stamp(START + (row["packets"] - 1) * 1000) for row in result.rows)
    assert counted(result.rows) == result.books["counted"]
