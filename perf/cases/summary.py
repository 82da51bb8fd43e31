# SPDX-License-Identifier: BSD-3-Clause
"""`gale summary` beside tshark, and one-liners beside the same topologies written by hand."""

from cases.connections import mixed
from harness import Bench, case

BY_HAND = """
parameters: {input: null}
spouts:
  wire: {type: packets, input: "${input}"}
bolts:
  large: {type: filter, from: wire, where: bytes > 100}
  nets: {type: project, from: large, keep: [time, bytes], compute: {net: "prefix(src, 24, 64)", is_udp: proto == udp}}
  sums:
    type: aggregate
    from: nets
    by: [net]
    compute: {packets: count, bytes: sum(bytes), first: min(time), last: max(time), udp: sum(is_udp)}
  largest: {type: top, from: sums, by: bytes, n: 10}
  out: {type: print, from: largest}
"""

ONE_LINER = ["--where", "bytes > 100", "--by", "src/24", "--compute", "udp=count(proto == udp)", "--top", "10"]


@case
def page(bench: Bench) -> None:
    """the mixed capture, beside tshark's protocols and conversations"""
    capture = mixed(bench)
    one, two = bench.interleave(
        lambda: bench.gale("summary", capture, cores=1).seconds,
        lambda: bench.gale("summary", capture, cores=2).seconds,
    )
    command = ["tshark", "-n", "-q", "-r", capture, "-z", "io,phs", "-z", "conv,ip"]
    (theirs,) = bench.interleave(lambda: bench.run(*command).seconds, rounds=1)
    bench.report("summary of the mixed file, one core", one, "s", versus=("tshark", theirs), at_least=20)
    bench.report("the same on two cores", two, "s", versus=("tshark", theirs), at_least=20)


@case
def one_liner(bench: Bench) -> None:
    """--where, a prefix, a computed column and --top on Zipf"""
    capture, topology = bench.capture(), bench.scratch / "by-hand.yaml"
    topology.write_text(BY_HAND)
    for cores in (1, 2):
        ours, theirs = bench.interleave(
            lambda: bench.gale("flows", capture, *ONE_LINER, cores=cores).seconds,
            lambda: bench.gale("run", topology, capture, cores=cores).seconds,
        )
        bench.report(f"one-liner on {cores} of the cores", ours, "s", versus=("by hand", theirs), at_least=0.95)
