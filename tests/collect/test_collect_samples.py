# SPDX-License-Identifier: BSD-3-Clause
"""The collector on real routers' exports, beside what other decoders make of them."""

import collections
import json
import re
import shutil
import subprocess

import pytest
from exporters import Datagram, totals, write_exports
from support import ROOT

SAMPLES = ROOT.parent / "shared" / "samples"
pytestmark = pytest.mark.skipif(not SAMPLES.is_dir(), reason=f"the routers' exports are not in {SAMPLES}")
NAMES = {
    "src": ("ipv4_src_addr", "sourceIPv4Address"),
    "dst": ("ipv4_dst_addr", "destinationIPv4Address"),
    "proto": ("protocol", "protocolIdentifier"),
    "bytes": ("in_bytes", "octetDeltaCount"),
    "packets": ("in_pkts", "packetDeltaCount"),
    "in_interface": ("input_snmp", "ingressInterface"),
    "src_as": ("src_as", "bgpSourceAsNumber"),
}


@pytest.fixture
def routers(tmp_path):
    """One capture in which each case has an exporter of its own, and the cases by that address."""
    folder = SAMPLES / "netflow"
    cases = {f"192.0.2.{n}": case for n, case in enumerate(json.loads((folder / "cases.json").read_text()), 1)}
    datagrams = [Datagram((folder / name).read_bytes(), address=address) for address, case in cases.items() for name in case["files"]]
    return write_exports(tmp_path / "routers.pcap", datagrams), cases


def test_the_expected_records_are_among_the_rows(collect, routers):
    capture, cases = routers
    result, compared = collect(capture, sampling_override=1), 0
    assert not result.trouble().keys() & {"truncated", "bad_set", "bad_template", "bad_record", "too_large"}
    for address, case in cases.items():
        rows = [row for row in result.rows if row["exporter"] == address]
        for record in case["expected"].values():
            wanted = {ours: record[name] for ours, names in NAMES.items() for name in names if name in record}
            if wanted.get("bytes") and "src" in wanted:
                assert any(wanted.items() <= row.items() for row in rows), case["case"]
                compared += 1
    assert compared >= 20


@pytest.mark.skipif(not shutil.which("tshark"), reason="tshark is not installed")
def test_totals_agree_with_tshark(collect, routers):
    capture, cases = routers
    fields = [word for name in ("ip.src", "cflow.octets", "cflow.packets") for word in ("-e", name)]
    theirs = collections.defaultdict(lambda: [0, 0])
    for line in subprocess.check_output(["tshark", "-n", "-r", capture, "-T", "fields", *fields], text=True).splitlines():
        address, *columns = line.split("\t")
        for index, column in enumerate(columns):
            theirs[address][index] += sum(map(int, re.findall(r"\d+", column)))
    ours = {row["exporter"]: [row["bytes"], row["packets"]] for row in collect(capture, totals(["exporter"]), sampling_override=1).rows}
    # tshark reads one message of a file that has several, and part of H3C's. It counts records that
    # have no IP addresses, and none whose template comes after them.
    known = {"IPFIX", "Netflow 5 valid 01", "Netflow 9 H3C", "Netflow 9 Cisco WLC", "IPFIX Netscaler with variable length fields"}
    compared = {address: counts for address, counts in theirs.items() if counts[0] and cases[address]["case"] not in known}
    assert len(compared) >= 15 and compared.items() <= ours.items()


@pytest.mark.parametrize(
    ("name", "columns"),
    [("netflow_v5_example", ["in_bytes"]), ("netflow_v9_example", ["in_bytes"]), ("ipfix_example", ["in_total_bytes", "type_29305_85"])],
)
def test_totals_agree_with_telegraf(collect, name, columns):
    folder = SAMPLES / "telegraf" / name
    expected = sum(int(n, 0) for column in columns for n in re.findall(rf'[ ,]{column}="?(0x\w+|\d+)', (folder / "expected.out").read_text()))
    assert collect([Datagram(path.read_bytes()) for path in sorted(folder.glob("*.bin"))], totals()).column("bytes") == [expected]


def test_sflow_agrees_with_telegraf(collect):
    folder = SAMPLES / "telegraf" / "sflow_issue_15918"
    lines = [dict(re.findall(r'(\w+)="?([^,"]*?)[ui"]?(?=,| |$)', line)) for line in (folder / "expected.out").read_text().splitlines()]
    expected = [(line["src"], int(line["ipv4_total_len"]) * int(line["sampling_interval"])) for line in lines if "ipv4_total_len" in line]
    rows = collect([Datagram((folder / "message.bin").read_bytes())]).column("src", "bytes")
    assert expected and not collections.Counter(expected) - collections.Counter(rows)


@pytest.mark.parametrize(("name", "expected"), [("sflow_expanded", (1000, 104000)), ("sflow-print-v6", (13, 1220))])
def test_captures_of_sflow(collect, name, expected):
    result = collect(SAMPLES / "sflow" / f"{name}.pcap", totals())
    assert (result.column("packets", "bytes"), result.trouble()) == ([expected], {})
