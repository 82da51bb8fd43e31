# SPDX-License-Identifier: BSD-3-Clause
"""The shipped topologies ddos and blackhole: which attacks they find, and what they then do."""

import ipaddress
import json
import random
import signal
import sys

import pytest

from support import ROOT, blocks, frame, json_lines, wait_until, write_pcap

START, SECOND = 1_700_000_000 * 10**9, 10**9
SYN, ACK = 0x02, 0x10
VICTIM = "192.0.2.1"


def stream(rate, make, seconds=range(2)):
    """`rate` frames in each of those seconds; make(n, chance) gives the arguments of one."""
    chance = random.Random(rate)
    return [(START + s * SECOND + n * SECOND // rate, frame(**make(n, chance))) for s in seconds for n in range(rate)]


def anywhere(chance):
    return str(ipaddress.ip_address(chance.randrange(11 << 24, 126 << 24)))


def spoofed_syn(n, chance, dst=VICTIM):
    return {"src": anywhere(chance), "dst": dst, "proto": 6, "flags": SYN, "sport": chance.randrange(1024, 65536)}


def ntp_answer(n, chance, dst=VICTIM):
    source = "198.51.100." + "1111112223"[n % 10]
    return {"src": source, "dst": dst, "sport": 123, "dport": chance.randrange(1024, 65536), "payload": bytes(440)}


@pytest.fixture
def ddos(gale, tmp_path):
    """Runs it at 2,000 packets and 20 Mb a second, and checks that two tasks find what one does."""

    def run(packets, *options, **parameters):
        capture = write_pcap(tmp_path / "in.pcap", sorted(packets))
        sets = [f"--set={key}={value}" for key, value in ({"pps": "2k", "bps": "20M", "for": "2s"} | parameters).items()]
        text = (ROOT / "apps/topologies/ddos.yaml").read_text()
        one, two = (gale.rows("run", gale.topology(f"{text}width: {n}\n"), capture, *sets, *options) for n in (1, 2))
        assert sorted(one, key=str) == sorted(two, key=str)
        return sorted(one, key=lambda row: (row["at"], row["target"]))

    return run


def described(rows):
    return [(row["target"], row["kind"], row["sports"], row["dports"], row["pps"]) for row in rows]


def test_each_kind_gives_one_alarm_with_its_ports(ddos):
    packets = stream(5000, spoofed_syn)  # over the limits for SYNs, for packets and for its prefix
    packets += stream(300, lambda n, chance: spoofed_syn(n, chance, "192.0.2.2"))
    packets += stream(600, lambda n, chance: ntp_answer(n, chance, "192.0.2.3"))
    packets += stream(2000, lambda n, chance: {"dst": "192.0.2.4", "sport": 7, "dport": 27015 + n % 3 // 2})
    packets += stream(2001, lambda n, chance: {"dst": "192.0.2.5", "proto": 1, "payload": bytes(8)})
    packets += stream(2002, lambda n, chance: {"src": "2001:db8:1::1", "dst": "2001:db8::6", "proto": 6, "flags": ACK})
    packets += stream(1999, lambda n, chance: {"dst": "192.0.2.7"})
    rows = ddos(packets)
    assert described(rows) == [
        ("192.0.2.1/32", "syn_flood", "many", "80", 5000),
        ("192.0.2.2/32", "syn_flood", "many", "80", 300),
        ("192.0.2.3/32", "amplification", "123", "many", 600),
        ("192.0.2.4/32", "udp_flood", "7", "27015, 27016", 2000),
        ("192.0.2.5/32", "icmp_flood", "", "", 2001),
        ("2001:db8::6/128", "tcp_flood", "1000", "80", 2002),
    ]
    assert rows[0]["sources"].count("(<1%)") == 5 and rows[2]["bps"] == 600 * 468 * 8
    sources = [entry.rstrip("%)").split(" (") for entry in rows[2]["sources"].split(", ")]
    assert [address for address, _ in sources] == [f"198.51.100.{n}" for n in (1, 2, 3)]
    assert [int(share) for _, share in sources] == pytest.approx([60, 30, 10], abs=5)


def test_an_attack_spread_over_a_prefix_is_one_alarm(ddos):
    packets = stream(2560, lambda n, chance: {"src": anywhere(chance), "dst": f"192.0.2.{n % 256}"})
    packets += stream(1000, lambda n, chance: ntp_answer(n, chance, f"192.0.3.{n % 100}"))
    packets += stream(6000, lambda n, chance: spoofed_syn(n, chance, f"192.0.4.{n % 20}"))  # each over the limit for SYNs
    packets += stream(3000, lambda n, chance: {"src": "2001:db8:1::1", "dst": f"2001:db8:0:{n:x}::1"})
    rows = ddos(packets)
    assert described(rows) == [
        ("192.0.2.0/24", "udp_flood", "1000", "80", 2560),
        ("192.0.3.0/24", "amplification", "123", "many", 1000),
        ("192.0.4.0/24", "syn_flood", "many", "80", 6000),
        ("2001:db8::/48", "udp_flood", "1000", "80", 3000),
    ]
    assert [row["hosts"] for row in rows] == [256, 100, 20, 3000]


def test_many_flooded_hosts_are_one_alarm_for_their_prefix(ddos):
    def flooded(network, hosts, **more):
        return stream(200 * hosts, lambda n, chance: {"dst": f"{network}.{n % hosts}", **more})

    packets = flooded("192.0.2", 8, proto=6, flags=ACK) + flooded("192.0.3", 7)
    packets += flooded("192.0.4", 9, proto=6, flags=SYN) + stream(150, lambda n, chance: {"dst": f"192.0.4.{100 + n % 50}"})
    packets += flooded("192.0.5", 8) + stream(3300, lambda n, chance: {"dst": "192.0.5.99", "proto": 1, "payload": bytes(8)})
    assert [(row["target"], row["kind"], row["pps"]) for row in ddos(packets, pps=200)] == [
        ("192.0.2.0/24", "tcp_flood", 1600),
        *((f"192.0.3.{n}/32", "udp_flood", 200) for n in range(7)),
        ("192.0.4.0/24", "syn_flood", 1950),
        ("192.0.5.0/24", "udp_flood", 4900),
        ("192.0.5.99/32", "icmp_flood", 3300),
    ]


def test_a_transfer_does_not_hide_a_syn_flood(ddos):
    packets = stream(400, spoofed_syn) + stream(1200, lambda n, chance: {"dst": VICTIM, "proto": 6, "flags": ACK, "dport": 443})
    assert described(ddos(packets)) == [(f"{VICTIM}/32", "syn_flood", "many", "80", 1600)]


def test_ordinary_traffic_raises_nothing(ddos):
    def visit(dst):
        return lambda n, chance: spoofed_syn(n, chance, dst(n // 4)) | {"flags": ACK if n % 4 else SYN}

    packets = stream(1900, visit(lambda n: VICTIM))  # 475 new connections a second
    packets += stream(9000, visit(lambda n: f"192.0.3.{n % 200}"))
    packets += stream(1800, lambda n, chance: {"dst": "192.0.4.1", "sport": 53, "payload": bytes(200)})
    packets += stream(5000, lambda n, chance: {"dst": f"192.0.5.{n % 3}"})
    packets += stream(5000, lambda n, chance: {"dst": f"192.0.6.{n % 99}", "sport": 443})
    assert ddos(packets) == []


def test_only_ones_own_addresses_raise(ddos):
    victims = [VICTIM, "192.0.2.2", "203.0.113.1"]
    packets = stream(900, lambda n, chance: spoofed_syn(n, chance, victims[n % 3]))
    packets += stream(2000, lambda n, chance: {"src": "::1", "dst": "::ffff:192.0.2.3"})
    assert [row["dst"] for row in ddos(packets, prefixes="192.0.2.0/24", **{"except": "192.0.2.2"})] == [VICTIM]


def test_spoofed_sources_and_the_answers_to_them_fit_in_memory(gale, tmp_path):
    syn, answer = frame(dst=VICTIM, proto=6, flags=SYN), frame(src=VICTIM, proto=6, flags=SYN | ACK)
    packets = []
    for n in range(250_000):
        source = (n * 2654435761 % 2**32).to_bytes(4, "big")
        packets += [(START + n * 4000, syn[:26] + source + syn[30:]), (START + n * 4000, answer[:30] + source + answer[34:])]
    run = ["run", "ddos", write_pcap(tmp_path / "in.pcap", packets), "--set=for=1s", "--memory=8M"]
    result = gale(*run, f"--stats={tmp_path}/stats")
    assert described(json_lines(result.stdout)) == [(f"{VICTIM}/32", "syn_flood", "1000", "80", 250_000)]
    assert "some addresses are judged by estimates" in result.stderr
    assert json.loads((tmp_path / "stats").read_text())["components"]["per_target"]["counters"]["overflow"] > 0


def test_many_lcores_and_little_memory_miss_no_attack(gale, tmp_path):
    """The readers can be many seconds ahead of the totals, and those seconds must not pile up."""
    chance, model, packets = random.Random(5), frame(), []

    def add(seconds, rate, dst):
        times = (START + second * SECOND + n * SECOND // rate for second in seconds for n in range(rate))
        packets.extend((time, model[:29] + bytes([chance.randrange(200), *dst()]) + model[34:]) for time in times)

    add(range(110), 1000, lambda: (10, chance.randrange(200), 0, chance.randrange(10)))
    for k in range(8):
        add(range(14 * k, 14 * k + 5), 2500, lambda: (172, 16, k, chance.randrange(200)))
    run = ["run", "ddos", write_pcap(tmp_path / "in.pcap", sorted(packets)), "--set=pps=1000", "--memory=4M"]
    for _ in range(3):
        rows = gale.rows(*run, "--cores=0,0,0,0")
        assert [(row["target"], row["pps"]) for row in rows if row["state"] == "raised"] == [
            (f"172.16.{k}.0/24", 2500) for k in range(8)
        ]


def test_a_sparse_capture_loses_no_second(ddos):
    packets = [(START + s * SECOND + n, frame(dst=VICTIM)) for s in range(0, 30_000, 3) for n in range(1 + s % 2)]
    rows = ddos(packets, pps=2, clear_after="1s", **{"for": "1s"})
    assert [row["state"] for row in rows].count("raised") == 5000


def test_slack_and_the_sample_of_a_prefix(ddos, webhook, tmp_path):
    packets = stream(1000, lambda n, chance: ntp_answer(0, chance, f"192.0.2.{n % 100}"))
    bystander = frame(dst="192.0.3.1")
    ddos(packets + [(START + n * SECOND // 2, bystander) for n in range(9)], slack=webhook.url, clear_after="1s", samples=tmp_path / "out.pcap")
    rest = "3.74 Mb/s and 1.00 kpps. Source ports: 123. Destination ports: many. Top sources: 198.51.100.1 (100%)"
    assert webhook.posted[:2] == [
        {"text": f"*Attack: amplification on 192.0.2.0/24*, at {rest}"},
        {"text": f"*Attack over: amplification on 192.0.2.0/24*, last at {rest}"},
    ]
    written = (tmp_path / "out.pcap").read_bytes()
    assert sum(data in written for _, data in packets) >= 1000 and bystander not in written


def test_a_run_that_goes_on_from_a_checkpoint_finds_the_same(gale, tmp_path):
    packets, sets = stream(600, ntp_answer), ["--set=bps=20M", "--set=for=2s"]
    capture, state = write_pcap(tmp_path / "in.pcap", packets[:1000]), f"--state={tmp_path}/state"
    assert gale.rows("run", "ddos", capture, *sets, state) == []
    write_pcap(capture, packets)
    assert gale.rows("run", "ddos", capture, *sets, state) == gale.rows("run", "ddos", capture, *sets) != []


def test_blackhole_acts_on_a_capture_only_if_it_is_forced(gale, tmp_path):
    sets = ["prefixes=192.0.2.0/24", "pps=100", "for=1s", "withdraw=true", "withdraw_all=true"]
    sets += ["announce=touch", f"announce={tmp_path}/{{dst}}"]
    run = ["run", "blackhole", write_pcap(tmp_path / "in.pcap", stream(100, spoofed_syn)), *(f"--set={each}" for each in sets)]
    for force in ([], ["--set=force=false"], ["--set=force=0"]):
        assert len(gale.rows(*run, *force)) == 1
    for force in (["--set=force=off"], ["--set=force="], ["--set=force=1", "--set=force=0"]):
        assert 'parameter "force"' in gale(*run, *force, status=2).stderr
    assert not (tmp_path / VICTIM).exists()
    assert len(gale.rows(*run, "--set=force=1")) == 1 and (tmp_path / VICTIM).exists()


def test_the_manuals_first_alert(gale, root, webhook, tmp_path):
    capture = write_pcap(tmp_path / "in.pcap", stream(300, ntp_answer))
    gale("run", gale.topology(blocks(root / "docs/reference/alerts.md", "yaml")[0]), capture, f"--set=url={webhook.url}")
    assert webhook.posted == [{"text": "192.0.2.1 gets 1.12 Mb/s: the alert is raised"}]


FLOOD = """
import socket, sys, time
senders = [(socket.socket(socket.AF_INET6 if ":" in to else socket.AF_INET, socket.SOCK_DGRAM), to) for to in sys.argv[1:]]
while True:
    for sender, to in senders:
        sender.sendto(b"x", (to, 9))
    time.sleep(0.005)
"""


def test_blackhole(gale, netns, spawn, tmp_path):
    router = netns()
    outside = type(router)(spawn, within=router)
    router.run("ip", "link", "add", "wan", "address", "02:00:00:00:00:01", "up", "type", "veth", "peer", "uplink", "netns", outside.pid)
    router.run("ip", "route", "add", f"{VICTIM}/32", "dev", "wan")
    router.run("ip", "route", "add", "blackhole", "192.0.2.99", "proto", "250")  # as a power cut could leave it
    outside.run("ip", "link", "set", "uplink", "up")
    for address, gateway in (("10.0.0.2/24", "10.0.0.1"), ("fd00::2/64", "fd00::1")):
        outside.run("ip", "address", "add", address, "dev", "uplink", *["nodad"] * (":" in address))
        outside.run("ip", "neighbour", "add", gateway, "lladdr", "02:00:00:00:00:01", "dev", "uplink")
        outside.run("ip", "route", "add", "default", "via", gateway)

    def await_routes(*expected):
        def routes():
            return {route["dst"] for route in json.loads(router.run("ip", "-j", "route", "show", "table", "all", "type", "blackhole") or "[]")}

        wait_until(lambda: routes() == set(expected), f"blackholes for {expected}")

    def start(*more):
        sets = ["prefixes=192.0.2.0/24", "prefixes=2001:db8::/32", "except=192.0.2.2", "pps=5", "for=1s", *more]
        return gale.start("run", "blackhole", "-i", "wan", *(f"--set={each}" for each in sets), f"--state={tmp_path}/state", inside=router)

    flood = spawn(*outside.enter, sys.executable, "-c", FLOOD, VICTIM, "2001:db8::1", "192.0.2.2", "203.0.113.1")
    process = start()
    await_routes(VICTIM, "2001:db8::1")
    assert router.run("ip", "route", "show", VICTIM).startswith("blackhole")
    flood.stop(-signal.SIGTERM)
    process.stop()
    assert "blackhole" not in router.run("ip", "route", "show", "table", "all")

    process = start("except=2001:db8::1")
    await_routes(VICTIM)
    process.stop(-signal.SIGKILL, signal.SIGKILL)
    await_routes()

    process = start("clear_after=2s")
    await_routes(VICTIM, "2001:db8::1")
    await_routes()
    assert [row["state"] for row in process.stop().rows if row["dst"] == VICTIM] == ["restored", "cleared"]
    assert router.run("ip", "route").split() == [VICTIM, "dev", "wan", "scope", "link"]


def test_an_attack_whose_packets_come_too_late_is_not_missed_in_silence(gale, tmp_path):
    quiet = stream(10, lambda n, chance: {"dst": "10.0.0.1"}, range(30))
    attack = stream(2500, spoofed_syn, range(4))
    assert gale("run", "ddos", write_pcap(tmp_path / "few.pcap", quiet + attack[:50])).stderr == ""
    result = gale("run", "ddos", write_pcap(tmp_path / "many.pcap", quiet + attack), "--set=pps=2k")
    assert result.stderr.count("came after their second had been judged") == 1
