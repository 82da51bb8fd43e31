# SPDX-License-Identifier: BSD-3-Clause
"""ERF, the less common compressors, and formats that are refused by name."""

import random
import subprocess

import pytest

from crafted import SECOND, START, ethernet, flows, ipv4, on_lcores, pcap, stamp, totals, udp
from layers import V4, V6, X, erf

RANDOM = random.Random(1)
PLAIN = pcap(((START + 1_001_000 * n, ethernet(ipv4(udp(n % 9, payload=RANDOM.randbytes(200))))) for n in range(3000)),
             digits=6)


def converted(folder, kind):
    (folder / "plain").write_bytes(PLAIN)
    subprocess.run(["mergecap", "-F", kind, "-w", folder / kind, folder / "plain"], check=True)
    return folder / kind


@pytest.mark.parametrize("command", ["bzip2 -1", "lz4 -B4", "lz4 -B4 -BD -BX", "zstd --long=31"])
def test_compression(gale, tmp_path, command):
    def compress(data):
        return subprocess.check_output([*command.split(), "-c"], input=data)

    expected, whole = totals(flows(gale, tmp_path, PLAIN).rows), compress(PLAIN)
    assert totals(gale.rows("flows", "-", input=whole)) == expected
    assert totals(flows(gale, tmp_path, compress(PLAIN[:999]) + compress(PLAIN[999:])).rows) == expected

    cut = flows(gale, tmp_path, whole[: len(whole) // 2], status=1)
    assert 1000 < cut.books["counted"] < 1600 and "cut off" in cut.stderr
    flipped = bytearray(whole)
    flipped[len(whole) // 2] ^= 1
    assert "damaged" in flows(gale, tmp_path, bytes(flipped), status=1).stderr


def test_erf_as_wireshark_writes_it(gale, tmp_path):
    expected = sorted(flows(gale, tmp_path, PLAIN).stdout.splitlines())
    content = converted(tmp_path, "erf").read_bytes()
    assert sorted(flows(gale, tmp_path, content, *on_lcores(2)).stdout.splitlines()) == expected
    cut = flows(gale, tmp_path, content[:300_001], status=1)
    assert 1000 < cut.books["counted"] < 1200 and "cut off" in cut.stderr


def test_erf_records(gale, tmp_path):
    half = (START // SECOND << 32) + (1 << 31)
    good = b"".join([
        erf(bytes(24), 27), erf(ethernet(V4), time=half, extension=X("8100000000000000 0100000000000000")),
        erf(bytes(8), 48), erf(X("0f000800") + V4, 1, half, port=1), erf(V6[:48], 23, half, port=2, wire=100),
    ])
    rows = flows(gale, tmp_path, good, "--by", "port,wire_bytes").rows
    assert totals(rows, ("port", "wire_bytes")) == {(0, 114): (1, 100), (1, 104): (1, 100), (2, 100): (1, 100)}
    assert {row["first"] for row in rows} == {stamp(START + SECOND // 2)}
    assert "not supported" in flows(gale, tmp_path, good + erf(bytes(52), 3), status=1).stderr
    assert f"damaged at byte {len(good)}" in flows(gale, tmp_path, good + bytes(99), status=1).stderr


@pytest.mark.parametrize("kind, name", [
    ("snoop", "snoop"), ("netmon1", "NetMon"), ("netmon2", "NetMon"), ("ngsniffer", "Sniffer"),
    ("ngwsniffer_2_0", "Sniffer"), ("5views", "5View"), ("lanalyzer", "LANalyzer"), ("nettl", "nettl"),
    ("observer", "Observer"), ("visual", "Visual"), ("k12text", "K12"),
])
def test_other_formats_are_named(gale, tmp_path, kind, name):
    result = gale("flows", converted(tmp_path, kind), status=1)
    assert name in result.stderr.split(": ")[-1] and "editcap -F pcapng" in result.stderr and not result.stdout


def test_statistics_do_not_overwrite_an_erf_capture_of_cut_frames(gale, tmp_path):
    first, second = tmp_path / "a.erf", tmp_path / "b.erf"
    for path in first, second:
        path.write_bytes(erf(bytes(64), wire=1500))
    assert "would be lost" in gale("flows", "--stats", first, second, status=1).stderr
    assert first.read_bytes() == second.read_bytes()
