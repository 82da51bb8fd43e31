# SPDX-License-Identifier: BSD-3-Clause
"""Look-ups in a MaxMind database."""

import ipaddress
import random
from pathlib import Path

from harness import Bench, case
from inputs import PACKETS
from mmdb import write_mmdb


def networks() -> list[tuple[str, int]]:
    """Every /24 that the capture's addresses lie in, and as many others, each with an AS number."""
    chance = random.Random(1)
    tops = {*range(10 << 16, 11 << 16), *(chance.randrange(11 << 16, 224 << 16) for _ in range(1 << 16))}
    return [(f"{ipaddress.IPv4Address(top << 8)}/24", chance.randrange(1, 70_000)) for top in sorted(tops)]


def write_database(path: Path) -> None:
    write_mmdb(path, ((network, {"autonomous_system_number": asn}) for network, asn in networks()))


def write_table(path: Path) -> None:
    path.write_text("network,asn\n" + "".join(f"{network},{asn}\n" for network, asn in networks()))


@case
def database(bench: Bench) -> None:
    """a MaxMind database beside the same networks in a CSV file"""
    path = bench.scratch / "asn.yaml"
    path.write_text(
        "parameters: {input: null, file: null}\n"
        'spouts: {wire: {type: packets, input: "${input}", loop: 3}}\n'
        'bolts:\n  asn: {type: lookup, from: wire, key: src, file: "${file}", types: {asn: u32}}\n'
        "  total: {type: aggregate, from: asn, compute: {total: max(asn)}}\n"
        "  out: {type: print, from: total}\n"
    )

    def rate(file: Path) -> float:
        given = (f"--set=input={bench.capture()}", f"--set=file={file}")
        return float(3 * PACKETS / bench.gale("run", path, *given, cores=1, stats=True).stats["seconds"])

    mmdb, csv = bench.cached("asn.mmdb", write_database), bench.cached("asn.csv", write_table)
    ours, table = bench.interleave(lambda: rate(mmdb), lambda: rate(csv))
    bench.report("lookup in a MaxMind database", ours, "packets/s", versus=("CSV", table), at_least=0.95)
