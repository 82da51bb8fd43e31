# SPDX-License-Identifier: BSD-3-Clause
"""ipfix, received by nfcapd, nfacctd and a plain socket."""

import collections
import csv
import datetime
import ipaddress
import json
import random
import socket
import struct
import subprocess

import pytest
from chains import chain, lines, parse
from support import frame, free_port, queued_bytes, wait_until, write_pcap

START_MS = 1_700_000_000_000
RECORDS = {
    "type": "aggregate",
    "by": ["src", "dst", "proto", "sport", "dport"],
    "idle": "30s",
    "max_age": "300s",
    "compute": {
        "packets": "count",
        "bytes": "sum(bytes)",
        "first": "min(time)",
        "last": "max(time)",
        "tcp_flags": "or(tcp_flags)",
    },
}


def export(gale, capture, port, status=0, **options):
    sink = {"type": "ipfix", "collector": port, **options}
    return gale("run", chain(gale, {"type": "packets", "input": capture}, RECORDS, sink), status=status)


@pytest.fixture
def traffic(tmp_path):
    """A capture, and (packets, bytes, first ms, last ms) for each flow. Its records fit in a
    socket's buffer, so that a collector that is kept waiting loses none."""
    generator = random.Random(1)
    packets, flows = [], {}
    for i in range(20_000):
        n = generator.randrange(600)
        src, dst = (f"2001:db8::{n + 1:x}", "2001:db8:1::1") if n % 5 == 0 else (f"10.0.{n // 256}.{n % 256}", "192.0.2.1")
        key = (src, dst, 6 if n % 2 else 17, 1024 + n, 443)
        data = frame(src, dst, key[3], key[4], key[2], b"x" * generator.randrange(100))
        count, size, first, _ = flows.get(key, (0, 0, START_MS + i, 0))
        flows[key] = (count + 1, size + len(data) - 14, first, START_MS + i)
        packets.append(((START_MS + i) * 10**6 + 123, data))
    return write_pcap(tmp_path / "in.pcap", packets), flows


def milliseconds(text):
    return round(datetime.datetime.fromisoformat(text + "+00:00").timestamp() * 1000)


def nfcapd_records(gale, spawn, folder, capture):
    port = free_port(socket.SOCK_DGRAM)
    collector = spawn("nfcapd", "-b", "127.0.0.1", "-p", port, "-w", folder)
    wait_until(lambda: queued_bytes(port) is not None)
    export(gale, capture, port)
    wait_until(lambda: queued_bytes(port) == 0)
    log = collector.stop().errors + collector.output
    assert "Sequence Errors: 0, Bad Packets: 0" in log
    dumps = [
        subprocess.check_output(["nfdump", "-r", path, "-o", "json"], env={"TZ": "UTC"})
        for path in folder.glob("nfcapd.2*")
    ]
    return [record for dump in dumps if b"{" in dump for record in json.loads(dump)]


def test_nfcapd(gale, spawn, tmp_path, traffic):
    capture, flows = traffic
    records = nfcapd_records(gale, spawn, tmp_path, capture)
    received = {}
    for r in records:
        v = "4" if "src4_addr" in r else "6"
        key = (r[f"src{v}_addr"], r[f"dst{v}_addr"], r["proto"], r["src_port"], r["dst_port"])
        received[key] = (r["in_packets"], r["in_bytes"], milliseconds(r["first"]), milliseconds(r["last"]))
        assert ("A" in r["tcp_flags"]) == (r["proto"] == 6)
    assert received == flows and len(records) == len(flows)


def test_a_long_slow_flow_is_cut_at_300_seconds(gale, spawn, tmp_path):
    packets = [((START_MS + 1000 * second) * 10**6, frame()) for second in range(0, 1000, 7)]
    records = nfcapd_records(gale, spawn, tmp_path, write_pcap(tmp_path / "in.pcap", packets))
    assert len(records) == 4
    assert all(milliseconds(r["last"]) - milliseconds(r["first"]) <= 300_000 for r in records)
    assert sum(r["in_packets"] for r in records) == len(packets)
    assert sum(r["in_bytes"] for r in records) == 28 * len(packets)


def test_nfacctd(gale, spawn, tmp_path, traffic):
    capture, flows = traffic
    port, table = free_port(socket.SOCK_DGRAM), tmp_path / "flows.csv"
    (tmp_path / "nfacctd.conf").write_text(
        f"nfacctd_ip: 127.0.0.1\nnfacctd_port: {port}\nnfacctd_disable_checks: false\n"
        "plugins: print\nprint_output: csv\nprint_refresh_time: 1\n"
        f"print_output_file: {table}\nprint_output_file_append: true\n"
        "timestamps_since_epoch: true\n"
        "aggregate: src_host,dst_host,proto,src_port,dst_port,tcpflags,timestamp_start,timestamp_end\n"
    )
    collector = spawn("nfacctd", "-f", tmp_path / "nfacctd.conf")
    # It listens before its plugin is ready.
    wait_until(lambda: "Purging cache - END" in collector.errors + collector.output)
    export(gale, capture, port)
    wait_until(lambda: table.read_text().count("\n") > len(flows))
    received = {}
    for r in csv.DictReader(table.open()):
        proto = {"tcp": 6, "udp": 17}[r["PROTOCOL"]]
        key = (r["SRC_IP"], r["DST_IP"], proto, int(r["SRC_PORT"]), int(r["DST_PORT"]))
        times = [round(float(r[name]) * 1000) for name in ("TIMESTAMP_START", "TIMESTAMP_END")]
        received[key] = (int(r["PACKETS"]), int(r["BYTES"]), *times)
        assert int(r["TCP_FLAGS"]) == (16 if proto == 6 else 0)
    assert received == flows
    assert "expecting flow" not in collector.errors + collector.output


@pytest.fixture
def receiver():
    with socket.socket(type=socket.SOCK_DGRAM) as udp:
        udp.bind(("127.0.0.1", 0))
        udp.settimeout(60)
        yield udp


def test_messages_fit_and_templates_repeat_in_sequence(gale, traffic, receiver):
    capture, flows = traffic
    export(gale, capture, receiver.getsockname()[1], mtu=1000, domain=7, template_every="1ms")
    sizes, seen, records = {}, collections.Counter(), 0
    while records < len(flows):
        message = receiver.recv(65536)
        version, length, _, sequence, domain = struct.unpack_from("!HHIII", message)
        assert (version, length, sequence, domain) == (10, len(message), records, 7)
        assert length <= 1000
        sets = message[16:]
        while sets:
            id, size = struct.unpack_from("!HH", sets)
            body, sets = sets[4:size], sets[size:]
            seen[id] += 1
            while id == 2 and body:
                template, count = struct.unpack_from("!HH", body)
                sizes[template] = sum(struct.unpack_from(f"!{2 * count}H", body, 4)[1::2])
                body = body[4 + 4 * count :]
            records += len(body) / sizes[id] if body else 0
    assert seen[2] > 1 and seen[256] and seen[257]


FIELDS = {"src": "ip", "dst": "ip", "packets": "u32", "bytes": "u32", "first": "time", "last": "time"}


def test_mixed_families_go_as_ipv6(gale, receiver):
    row = {"src": "192.0.2.1", "dst": "2001:db8::1", "packets": 1, "bytes": 2, "first": 3, "last": 4}
    sink = {"type": "ipfix", "collector": receiver.getsockname()[1]}
    gale("run", chain(gale, lines(), parse(FIELDS), sink), input=json.dumps(row))
    receiver.recv(65536)
    addresses = ipaddress.ip_address("::ffff:192.0.2.1").packed + ipaddress.ip_address(row["dst"]).packed
    assert receiver.recv(65536)[20:] == addresses + struct.pack("!4Q", 2, 1, 3000, 4000)


def test_an_absent_collector_fails_a_run_on_files(gale, tmp_path):
    capture = write_pcap(tmp_path / "in.pcap", [(0, frame())])
    assert "Connection refused" in export(gale, capture, free_port(socket.SOCK_DGRAM), status=1).stderr


def test_rows_that_are_no_flows_are_refused(gale):
    topology = chain(gale, lines(), {"type": "ipfix", "collector": "127.0.0.1"})
    assert 'no field "src"' in gale("check", topology, status=2).stderr


def icmp_types_received(spawn, folder, send):
    """Have send(capture, port) export ICMP and TCP, and return what nfcapd makes of it."""
    kinds = [(8, 0), (8, 0), (0, 0), (3, 1), (3, 3)]
    frames = [frame(proto=1, payload=bytes(kind) + bytes(6)) for kind in kinds] + [frame(proto=6, dport=443)]
    frames += [frame("2001:db8::1", "2001:db8::2", proto=58, payload=bytes([128, 0]) + bytes(6))]
    port = free_port(socket.SOCK_DGRAM)
    collector = spawn("nfcapd", "-b", "127.0.0.1", "-p", port, "-w", folder)
    wait_until(lambda: queued_bytes(port) is not None)
    send(write_pcap(folder / "in.pcap", [(START_MS * 10**6, data) for data in frames]), port)
    wait_until(lambda: queued_bytes(port) == 0)
    collector.stop()
    dumps = [subprocess.check_output(["nfdump", "-r", path, "-o", "json"]) for path in folder.glob("nfcapd.2*")]
    records = [record for dump in dumps if b"{" in dump for record in json.loads(dump)]
    return sorted((r["proto"], r.get("icmp_type", r.get("dst_port")), r.get("icmp_code", 0), r["in_packets"]) for r in records)


ICMP_RECORDS = [(1, 0, 0, 1), (1, 3, 1, 1), (1, 3, 3, 1), (1, 8, 0, 2), (6, 443, 0, 1), (58, 128, 0, 1)]


def test_export_keeps_icmp_types_apart(gale, spawn, tmp_path):
    def send(capture, port):
        gale("run", "export", f"--set=input={capture}", f"--set=collector=127.0.0.1:{port}")

    assert icmp_types_received(spawn, tmp_path, send) == ICMP_RECORDS


def test_flows_keeps_icmp_types_apart(gale, spawn, tmp_path):
    def send(capture, port):
        gale("flows", capture, "--ipfix", f"127.0.0.1:{port}")

    assert icmp_types_received(spawn, tmp_path, send) == ICMP_RECORDS
