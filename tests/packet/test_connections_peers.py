# SPDX-License-Identifier: BSD-3-Clause
"""`connections` beside Zeek's logs, tshark's analysis and other published answers."""

import collections
import json
import random
import shutil
import subprocess

import pytest

from crafted import SECOND, START, pcap
from support import CAPTURES, json_lines
from traffic import COUNTS, Script, merged

SHARED = CAPTURES.parent
ZEEK = SHARED / "samples" / "zeek"
needs_samples = pytest.mark.skipif(not ZEEK.is_dir(), reason=f"the public samples are not in {ZEEK.parent}")


def zeek_log(path):
    lines = path.read_text().splitlines()
    names = next(line for line in lines if line.startswith("#fields")).split()[1:]
    return [dict(zip(names, line.split("\t"))) for line in lines if not line.startswith("#")]


@needs_samples
def test_zeeks_conn_logs(gale):
    fields = dict(zip(("src", "sport", "dst", "dport", "state", "history", *COUNTS),
                      "id.orig_h id.orig_p id.resp_h id.resp_p conn_state history "
                      "orig_pkts orig_ip_bytes resp_pkts resp_ip_bytes".split()))
    compared = 0
    for trace, logs, *_ in (line.split("\t") for line in (ZEEK / "CASES.tsv").read_text().splitlines()[1:]):
        for log in (name for name in logs.split() if "/conn" in name[name.rfind("/"):] and name.endswith(".log")):
            theirs = zeek_log(ZEEK / log)
            if "fast009" in trace:  # It has headers only, and Zeek takes the missing payload for gaps.
                theirs[0]["history"] = theirs[0]["history"].replace("G", "").replace("g", "")
            ours = gale.rows("connections", ZEEK / trace)
            assert sorted([str(row[name]) or "-" for name in fields] for row in ours) == sorted(
                [row[name] for name in fields.values()] for row in theirs), trace
            compared += len(theirs)
    assert compared > 50


@needs_samples
def test_the_community_id_vectors(gale):
    folder = SHARED / "samples" / "community-id"
    theirs = {row["communityid"] for row in json.loads((folder / "baseline_deflt.json").read_text())}
    assert {row["community_id"] for row in gale.rows("connections", folder / "combined.pcap.gz")} == theirs


@needs_samples
def test_the_totals_of_generated_connections(gale, tmp_path):
    capture, totals = tmp_path / "in.pcap", tmp_path / "totals"
    subprocess.run([SHARED / "tools" / "make-connections", capture, "--connections=2000", "--per-second=20",
                    "--seed=5", "--totals", totals], check=True)
    theirs = json_lines(totals.read_text())
    ours = [{name: row[name] for name in theirs[0]} for row in gale.rows("connections", capture)]
    assert sorted(ours, key=str) == sorted(theirs, key=str)


def lossy_transfer(rng, number):
    script = Script(40000 + number, initial=(rng.getrandbits(32), 2**32 - 3000), now=START + number * SECOND)
    script.play(f">S +{rng.randrange(10, 40)} <SA >A")
    for _ in range(20):
        at = script.next[1]
        script.play(rng.choice(["<A:500 >A", f"<A:500 +200 <A:500@{at} >A", f"<A:500@{at + 500} <A:500@{at} >A",
                                f"<A:500! <A:500 +200 <A:500@{at} >A", "<A:500 >Aw0 +50 >A"]))
    return script.play(">FA <FA >A")


@pytest.mark.skipif(not shutil.which("tshark"), reason="tshark is not installed")
def test_tsharks_analysis(gale, tmp_path):
    rng, capture = random.Random(1), tmp_path / "in.pcap"
    capture.write_bytes(pcap(merged(lossy_transfer(rng, number) for number in range(20))))
    flags = {"retransmits": "retransmission", "out_of_order": "out_of_order", "zero_windows": "zero_window"}
    fields = ["tcp.port", "tcp.analysis.initial_rtt", *(f"tcp.analysis.{flag}" for flag in flags.values())]
    command = ["tshark", "-r", capture, "-Tfields", *(f"-e{field}" for field in fields)]
    theirs = collections.defaultdict(collections.Counter)
    for line in subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines():
        ports, rtt, *found = line.split("\t")
        counts = theirs[max(map(int, ports.split(",")))]
        counts.update(name for name, value in zip(flags, found) if value)
        counts["rtt"] = round(float(rtt or 0) * SECOND)
    ours = {row["sport"]: collections.Counter({name: row[name] for name in ("rtt", *flags)})
            for row in gale.rows("connections", capture)}
    assert ours == theirs
    assert all(sum(counts[name] for counts in ours.values()) > 50 for name in flags)
