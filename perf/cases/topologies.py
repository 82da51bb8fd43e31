# SPDX-License-Identifier: BSD-3-Clause
"""The shipped packet topologies, look-up tables and expressions, on one core."""

import contextlib
import functools
import http.server
import ipaddress
import random
import socket
import threading
from pathlib import Path
from typing import Iterator

from harness import Bench, case
from inputs import PACKETS

LOOPS = 3
FLOWS = 100_000


def rate(bench: Bench, *arguments: object) -> float:
    """Packets a second, from the first tuple to the last."""
    stats = bench.gale(*arguments, cores=1, stats=True).stats
    assert stats["packets"]["received"] == LOOPS * PACKETS
    return float(LOOPS * PACKETS / stats["seconds"])


def compare(bench: Bench, works: dict[str, list[object]], at_least: float | None, **targets: float) -> None:
    """Each work is a topology and its parameters. One that is named in `targets` has its own."""
    capture = bench.capture()
    sides = [
        functools.partial(
            rate,
            bench,
            "run",
            topology,
            *(f"--set={each}" for each in (f"input={capture}", f"loop={LOOPS}", *parameters)),
        )
        for topology, *parameters in works.values()
    ]
    yardstick, *figures = bench.interleave(lambda: bench.yardstick("flows", capture, FLOWS), *sides)
    for work, figure in zip(works, figures):
        bench.report(work, figure, "packets/s", versus=("yardstick", yardstick), at_least=targets.get(work, at_least))


def write_customers(path: Path) -> None:
    """1,025 prefixes that between them hold every packet's source and destination."""
    prefixes = [*ipaddress.ip_network("10.0.0.0/8").subnets(10), "::/0"]
    path.write_text("prefix,customer\n" + "".join(f"{p},customer {n // 4}\n" for n, p in enumerate(prefixes)))


def write_routes(path: Path) -> None:
    """A million routes, a fifth of them IPv6, most of them /24 and /48."""
    chance, routes = random.Random(1), {"0.0.0.0/0": 0, "::/0": 0}
    while len(routes) < 1_000_000:
        shorter = chance.randrange(1, 8) if chance.random() < 0.4 else 0
        if chance.random() < 0.8:
            route = f"{ipaddress.IPv4Address(chance.getrandbits(24 - shorter) << 8 + shorter)}/{24 - shorter}"
        else:
            top = 0x2001 << 112 | chance.getrandbits(32 - shorter) << 80 + shorter
            route = f"{ipaddress.IPv6Address(top)}/{48 - shorter}"
        routes[route] = chance.randrange(1, 70_000)
    path.write_text("prefix,asn\n" + "".join(f"{route},{asn}\n" for route, asn in routes.items()))


@contextlib.contextmanager
def webhook() -> Iterator[str]:
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response_only(204)
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()


@case
def shipped(bench: Bench) -> None:
    """each shipped packet topology, on the Zipf capture"""
    customers = bench.cached("customers.csv", write_customers)
    with webhook() as url, socket.socket(type=socket.SOCK_DGRAM) as collector:
        collector.bind(("127.0.0.1", 0))
        port, samples = collector.getsockname()[1], bench.scratch / "samples.pcap"
        works: dict[str, list[object]] = {
            "talkers": ["talkers"],
            "customers, every packet in and out": ["customers", f"customers={customers}"],
            "billing, every packet in and out": ["billing", f"customers={customers}"],
            "ddos": ["ddos"],
            "ddos, with alarms": ["ddos", f"webhook={url}", "pps=30k"],
            "scans": ["scans"],
            "microbursts": ["microbursts"],
            "export, unpaced": ["export", f"collector=127.0.0.1:{port}", "rate=0"],
        }
        compare(bench, works, at_least=0.5)
        # These also copy or print many of the packets.
        works = {
            "ddos, with alarms and samples": ["ddos", f"webhook={url}", f"samples={samples}", "pps=30k"],
            "gaps, with all UDP as feeds": ["gaps", "groups=0.0.0.0/0, ::/0"],
        }
        compare(bench, works, at_least=0.25, ddos=0.5)


@case
def transforms(bench: Bench) -> None:
    """one transform between the packets and a total"""

    def topology(name: str, bolt: str, total: str) -> list[object]:
        path = bench.scratch / f"{name}.yaml"
        path.write_text(
            "parameters: {input: null, loop: null}\n"
            'spouts: {wire: {type: packets, input: "${input}", loop: "${loop}"}}\n'
            f"bolts:\n  step: {{from: wire, {bolt}}}\n"
            f"  total: {{type: aggregate, from: step, compute: {{total: {total}}}}}\n"
            "  out: {type: print, from: total}\n"
        )
        return [path]

    routes = bench.cached("routes.csv", write_routes)
    where = "proto == tcp and dport in [80, 443, 1024..2047] and src not in 10.0.0.0/9"
    lookup = f"type: lookup, key: dst, file: '{routes}', types: {{asn: u32}}"
    works = {
        "filter of three tests": topology("filter", f"type: filter, where: '{where}'", "count"),
        "lookup in a million routes": topology("lookup", lookup, "max(asn)"),
    }
    compare(bench, works, at_least=None)
    check = ("check", *works["lookup in a million routes"], "--set=input=-", "--set=loop=1")
    (reading,) = bench.interleave(lambda: bench.gale(*check).seconds)
    bench.report("reading those routes", reading, "s")


@case
def printed(bench: Bench) -> None:
    """the printed topology of `gale flows` beside the command"""
    command = ("flows", bench.capture(), "--loop", LOOPS, "--format", "json")
    path = bench.scratch / "flows.yaml"
    path.write_text(bench.gale(*command, "--print-topology", keep_output=True).output.read_text())
    file, direct = bench.interleave(lambda: rate(bench, "run", path), lambda: rate(bench, *command))
    bench.report("printed topology", file, "packets/s", versus=("the command", direct), at_least=0.95)
