# SPDX-License-Identifier: BSD-3-Clause
"""The `transmit` sink, `gale replay` and the doctor's load test, over veth."""

import collections
import json
import os
import signal
import statistics
import struct
import time

import pytest

import wire
from support import frame, wait_until, write_pcap

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="it needs root")
# Frames of a jumbo MTU do not fit AF_XDP's buffers, and so go through a packet socket.
both_sockets = pytest.mark.parametrize("mtu", [1500, 9000])
START, MS = 10**18, 10**6


class Recorder(wire.Listener):
    """Saves every frame that the ports get."""

    def __init__(self, gale, net, folder, *ports):
        self._files = {port: folder / f"{port}.pcap" for port in ports}
        topology = {"spouts": {}, "bolts": {}}
        for port, file in self._files.items():
            topology["spouts"][port] = {"type": "packets", "ports": [port], "parallelism": 1}
            topology["bolts"][f"save_{port}"] = {
                "type": "pcap", "from": {"component": port, "stream": "frames"}, "file": file,
            }
        super().__init__(gale, folder, "run", gale.topology(topology), inside=net.namespace)
        self.says("listening on", len(ports))

    def frames(self, port="rx"):
        return [data for _, _, data in wire.records(self._files[port])]

    def times(self, port="rx"):
        stamps = [stamp for stamp, _, _ in wire.records(self._files[port])]
        return [stamp - stamps[0] for stamp in stamps]


@pytest.fixture
def record(gale, net, tmp_path):
    return lambda *ports: Recorder(gale, net, tmp_path, *ports or ["rx"])


@pytest.fixture
def sender(gale, net, tmp_path):
    """sender(...) starts a command that sends. Its `figures()` are those of the sink, at its end."""

    def start(*arguments):
        stats = tmp_path / "sender.json"
        process = gale.start(*arguments, "--name", "sender", "--stats", stats, inside=net.namespace)

        def figures():
            sink = json.loads(stats.read_text())["components"]["transmit"]
            return sink["counters"] | sink["notes"]

        process.figures = figures
        return process

    return start


def forwarding(gale, spout, stream="frames", **sink):
    source = {"component": "wire", "stream": stream}
    return gale.topology({
        "spouts": {"wire": {"type": "packets", **spout}},
        "bolts": {"transmit": {"type": "transmit", "from": source, **sink}},
    })


def numbered(count):
    return [frame(payload=struct.pack("!I", i) + bytes(30)) for i in range(count)]


def arrived(net):
    """The kernel's own counts for the interface `rx`."""
    return json.loads(net.run("ip", "-j", "-s", "link", "show", "dev", "rx"))[0]["stats64"]["rx"]


def unsent(figures, port="tx"):
    prefix = f"port.{port}.unsent_"
    return {name[len(prefix) :]: n for name, n in figures.items() if name.startswith(prefix) and n}


@pytest.mark.parametrize("port, mtu", [("tx", 1500), ("tx", 9000), ("xdp:tx", 1500)])
def test_replay_sends_every_frame_unchanged_and_in_order(net, record, sender, tmp_path, port, mtu):
    net.cable(mtu=mtu)
    frames = wire.mixed_frames(2000, longest=mtu - 100)
    live = record()
    path = wire.capture(tmp_path / "sent.pcap", frames)
    replay = sender("replay", path, "-o", port, "--top-speed", "--loop", 2).finish()
    assert live.stop().frames() == frames * 2
    assert replay.errors.startswith("4000 packets sent on tx")
    assert replay.figures()["port.tx.sent_bytes"] == 2 * sum(map(len, frames))


@pytest.mark.parametrize(
    "options, due",
    [
        ([], [0, 20, 20, 90, 120, 140, 140, 210]),
        (["--speed", "0.5"], [0, 40, 40, 180, 240, 280, 280, 420]),
        (["--rate", "25"], [0, 40, 80, 120, 160, 200, 240, 280]),
    ],
)
def test_replay_keeps_to_its_schedule(net, record, sender, tmp_path, options, due):
    net.cable()
    live = record()
    path = write_pcap(tmp_path / "sent.pcap", [(START + ms * MS, frame()) for ms in (0, 20, 20, 90)])
    before = time.time_ns()
    sender("replay", path, "-o", "tx", "--loop", 2, *options).finish()
    live.stop()
    stamps = [stamp for stamp, _, _ in wire.records(tmp_path / "rx.pcap")]
    assert len(stamps) == len(due)
    assert all(stamp >= before + ms * MS for stamp, ms in zip(stamps, due))
    # A busy machine makes some frames late, but most keep the same distance from their schedule.
    offsets = [stamp - ms * MS for stamp, ms in zip(stamps, due)]
    assert statistics.median(offsets) - min(offsets) < 20 * MS


def test_replay_makes_up_for_a_stall_rather_than_drift(net, record, sender, tmp_path):
    net.cable()
    live = record()
    path = write_pcap(tmp_path / "sent.pcap", [(START + ms * MS, frame()) for ms in range(10)])
    replay = sender("replay", path, "-o", "tx", "--loop", 150)
    wait_until(lambda: arrived(net)["packets"], "frames")
    replay.send_signal(signal.SIGSTOP)
    time.sleep(0.6)
    replay.send_signal(signal.SIGCONT)
    replay.finish()
    offsets = [stamp - i * MS for i, stamp in enumerate(live.stop().times())]
    assert len(offsets) == 1500 and max(offsets) > 500 * MS
    assert min(offsets[-200:]) < 300 * MS


def test_replay_is_not_held_up_by_wrong_stamps(net, record, sender, tmp_path):
    net.cable()
    year, frames = 365 * 86400 * 1000, numbered(9)
    stamps = [0, 10, year, 20, -year, 30, -5000, -4990, -4700]
    path = write_pcap(tmp_path / "sent.pcap", [(START + ms * MS, f) for ms, f in zip(stamps, frames)])
    live = record()
    sender("replay", path, "-o", "tx").finish()
    assert live.stop().frames() == frames
    assert live.times()[-1] - live.times()[-2] > 100 * MS, "the pace goes on after the step back"


def test_what_cannot_be_sent_is_counted_by_cause(net, record, sender, tmp_path):
    net.cable()
    fits = [frame(payload=bytes(1472)), wire.tagged(frame(payload=bytes(1472)), (0x8100, 5))]
    path = wire.capture(tmp_path / "a.pcap", [fits[0], frame(payload=bytes(1473)), bytes(13), fits[1]])
    with open(path, "ab") as file:
        file.write(struct.pack("<IIII", START // 10**9 + 1, 0, 42, 100) + frame()[:42])
    raw = bytearray(wire.capture(tmp_path / "b.pcap", [frame()[14:]]).read_bytes())
    raw[20] = 101
    (tmp_path / "b.pcap").write_bytes(raw)
    live = record()
    replay = sender("replay", path, tmp_path / "b.pcap", "-o", "tx", "--top-speed").finish(1)
    assert live.stop().frames() == fits
    assert unsent(replay.figures()) == {"too_long": 1, "too_short": 1, "cut": 1, "link_type": 1}
    assert "4 of 6 packets not sent in all" in replay.errors


@both_sockets
def test_a_file_waits_for_the_link_and_loses_nothing(net, record, sender, tmp_path, mtu):
    net.cable(mtu=mtu)
    frames = numbered(3000)
    live = record()
    path = wire.capture(tmp_path / "sent.pcap", frames)
    net.shell("ip link set dev rx down")
    replay = sender("replay", path, "-o", "tx", "--rate", 4000)
    wait_until(lambda: "tx: link is down" in replay.errors, "the link to be seen")
    net.shell("for i in 1 2 3; do ip link set dev rx up; sleep 0.15; ip link set dev rx down; done")
    net.shell("ip link set dev rx up")
    assert replay.finish().figures()["sent"] == 3000
    # The receiver's socket is detached for a moment around each change, so it may miss a few.
    assert arrived(net)["packets"] == 3000
    got = live.stop().frames()
    assert got == sorted(set(got)) and len(got) > 2000


def test_a_stop_ends_the_wait_for_a_link(gale, net, sender, tmp_path):
    net.cable()
    net.shell("ip link set dev rx down")
    replay = sender("replay", wire.capture(tmp_path / "a.pcap", numbered(10)), "-o", "tx", "--top-speed")
    wait_until(lambda: "link is down" in replay.errors, "the link to be seen")
    time.sleep(0.2)
    shown = gale("top", "sender", "--once").stdout
    assert "The link of tx is down" in shown and "ALL UNSENT" in shown and "DROPPED" not in shown
    assert unsent(replay.stop(1).figures()) == {"link_down": 10}


@needs_root
@both_sockets
def test_a_frame_that_the_device_never_takes_is_given_up(net, netns, sender, tmp_path, mtu):
    net.cable(mtu=mtu)
    far = netns()
    net.shell(f"ip link set dev rx netns {far.pid}")
    far.run("ip", "link", "set", "dev", "rx", "mtu", "1000", "up")
    path = wire.capture(tmp_path / "a.pcap", [frame(), frame(payload=bytes(1200)), frame()])
    figures = sender("replay", path, "-o", "tx", "--top-speed").finish(1).figures()
    assert (figures["sent"], unsent(figures)) == (2, {"refused": 1})
    assert arrived(far)["packets"] == 2


def test_a_run_on_files_fails_if_frames_cannot_be_sent(gale, net, sender, tmp_path):
    net.cable()
    spout = {"input": [wire.capture(tmp_path / "a.pcap", [frame(), frame(payload=bytes(2000))])]}
    figures = sender("run", forwarding(gale, spout, ports=["tx"])).finish(1).figures()
    assert (figures["sent"], unsent(figures)) == (1, {"too_long": 1})


@both_sockets
def test_a_lowered_mtu_does_not_hold_up_the_rest(net, sender, tmp_path, mtu):
    net.cable(mtu=mtu)
    net.shell("ip link set dev rx down")
    path = wire.capture(tmp_path / "a.pcap", [frame(payload=bytes(1200)), frame()] * 500)
    replay = sender("replay", path, "-o", "tx", "--top-speed")
    wait_until(lambda: "link is down" in replay.errors, "the link to be seen")
    net.shell("ip link set dev rx mtu 1000 up")
    figures = replay.finish(1).figures()
    assert figures["sent"] == 500 == sum(unsent(figures).values())


def test_a_pcap_port_does_not_overwrite_the_input(gale, tmp_path):
    path = wire.capture(tmp_path / "a.pcap", numbered(10))
    refused = gale("replay", path, "-o", f"net_pcap0,tx_pcap={path}", status=2)
    assert "is also read by packets" in refused.stderr
    assert len(wire.records(path)) == 10


@pytest.mark.parametrize("when_full", ["drop", "wait"])
def test_a_full_queue(gale, sender, tmp_path, when_full):
    """Nothing reads DPDK's ring device, which holds 1,023 frames."""
    spout = {"input": [wire.capture(tmp_path / "a.pcap", numbered(1100))]}
    run = sender("run", forwarding(gale, spout, ports=["net_ring0"], when_full=when_full))
    if when_full == "wait":
        wait_until(lambda: '"sent": 1023' in gale("stats", "sender", status=None).stdout, "a full ring")
        assert run.poll() is None and "not sent" not in run.errors
        run.send_signal(signal.SIGINT)
    figures = run.finish().figures()
    assert (figures["sent"], unsent(figures, "net_ring0")) == (1023, {"queue_full": 77})


def test_live_frames_that_find_the_link_down_are_dropped(gale, net, sender, tmp_path):
    net.cable()
    net.cable("in", "feed")
    net.shell("ip link set dev rx down")
    run = sender("run", forwarding(gale, {"ports": ["in"]}, ports=["tx"]))
    wait_until(lambda: "listening" in run.errors, "the start")
    net.replay(wire.capture(tmp_path / "a.pcap", numbered(50)), "feed")
    assert unsent(run.stop().figures()) == {"link_down": 50}


@pytest.mark.parametrize("kind", ["", pytest.param("xdp:", marks=needs_root)])
def test_two_ports_are_both_read_and_written(gale, net, record, sender, tmp_path, kind):
    net.cable("a", "left", queues=2)
    net.cable("b", "right", queues=2)
    topology = gale.topology({
        "spouts": {"from_a": {"type": "packets", "ports": [kind + "a"]},
                   "from_b": {"type": "packets", "ports": [kind + "b"]}},
        "bolts": {"web": {"type": "filter", "from": "from_a", "where": "dport == 80"},
                  "transmit": {"type": "transmit", "from": "web", "ports": ["b"]},
                  "back": {"type": "transmit", "from": "from_b", "ports": ["a"]}},
    })
    run = sender("run", topology)
    wait_until(lambda: run.errors.count("listening") == 2, "the start")
    live = record("left", "right")
    web, other, replies = numbered(700), [frame(dport=22)] * 700, [frame(sport=80, dport=9)] * 600
    mixed = [data for pair in zip(web, other) for data in pair]
    net.replay(wire.capture(tmp_path / "a.pcap", mixed), "left")
    net.replay(wire.capture(tmp_path / "b.pcap", replies), "right")
    live.wait_for(received=1400 + 700 + 2 * 600)
    assert "cannot be rebalanced" in gale("rebalance", "sender", "transmit=1", status=1).stderr
    assert run.stop().figures()["sent"] == 700
    live.stop()
    assert [data for data in live.frames("right") if data != replies[0]] == web
    assert live.frames("left") == mixed + replies


@pytest.mark.parametrize("stream", ["default", "frames"])
def test_flows_are_spread_with_both_directions_together(gale, net, record, sender, tmp_path, stream):
    ports = ["r0", "r1", "r2"]
    for port in ports:
        net.cable(port, f"t{port}")
    flow_of = {}
    for turn in range(3):
        for flow in range(60):
            there, back = ("10.0.0.1", "10.0.0.2", 2000 + flow, 53), ("10.0.0.2", "10.0.0.1", 53, 2000 + flow)
            long = frame(*back, payload=bytes([turn, flow]) * 1100)
            for data in (frame(*there, payload=bytes([turn]) * 20), *wire.fragments(long, 100 * turn + flow)):
                flow_of[data] = flow
    live = record(*ports)
    spout = {"input": [wire.capture(tmp_path / "sent.pcap", flow_of)]}
    sender("run", forwarding(gale, spout, stream, ports=[f"t{port}" for port in ports])).finish()
    live.stop()
    seen = collections.Counter()
    for port in ports:
        flows = {flow_of[data] for data in live.frames(port)}
        assert live.frames(port) == [data for data, flow in flow_of.items() if flow in flows]
        assert len(flows) >= 10
        seen.update(flows)
    assert seen == collections.Counter(range(60))


@pytest.mark.parametrize(
    "reads, sends", [("rx", "tx"), ("lo", "lo"), ("any", "tx"), ("br0", "tx"), ("far", "tx"), ("rx", "br0")]
)
def test_a_loop_is_refused(gale, net, reads, sends):
    net.cable()
    net.cable("near", "far")
    net.shell("ip link add br0 type bridge; ip link set dev br0 up;"
              "ip link set dev rx master br0; ip link set dev near master br0")
    topology = forwarding(gale, {"ports": [reads]}, ports=[sends])
    assert f"read again on {reads}" in gale("run", topology, inside=net.namespace, status=1).stderr


def test_a_loop_through_two_sinks_is_refused_unless_allowed(gale, net):
    net.cable()
    net.cable("rx2", "tx2")

    def topology(**options):
        return gale.topology({
            "spouts": {"a": {"type": "packets", "ports": ["rx"]}, "b": {"type": "packets", "ports": ["rx2"]}},
            "bolts": {"x": {"type": "transmit", "from": "a", "ports": ["tx2"], **options},
                      "y": {"type": "transmit", "from": "b", "ports": ["tx"], **options}},
        })

    assert "for ever" in gale("run", topology(), inside=net.namespace, status=1).stderr
    gale("run", topology(allow_loops=True), "--duration", "10ms", inside=net.namespace)


@both_sockets
def test_frames_sent_back_on_their_own_port_are_not_read_again(gale, net, sender, tmp_path, mtu):
    net.cable(mtu=mtu)
    run = sender("run", forwarding(gale, {"ports": ["tx"]}, ports=["tx"]))
    wait_until(lambda: "listening" in run.errors, "the start")
    net.replay(wire.capture(tmp_path / "a.pcap", numbered(20)), "rx")
    time.sleep(0.1)
    assert run.stop().figures()["sent"] == 20


@pytest.mark.parametrize(
    "arguments, status, words",
    [
        (["-o", "tx", "--rate", "5", "--top-speed"], 2, "only one of"),
        (["-o", "tx", "--speed", "0"], 2, "above 0"),
        (["-o", "tx", "--speed", "fast"], 2, "fast"),
        ([], 2, "--output"),
        (["-o", "txx"], 1, 'did you mean "tx"'),
        (["-o", "any"], 1, "only on an Ethernet interface"),
    ],
)
def test_mistakes_in_replay(gale, net, tmp_path, arguments, status, words):
    net.cable()
    path = wire.capture(tmp_path / "a.pcap", [frame()])
    assert words in gale("replay", path, *arguments, inside=net.namespace, status=status).stderr


def test_the_load_test_counts_what_the_interface_does(gale, net):
    net.cable()
    arguments = ("doctor", "--send", "tx", "--receive", "rx", "--trial", "30ms", "--format", "json")
    report = json.loads(gale(*arguments, inside=net.namespace).stdout)
    best, trials = report["best"], report["trials"]
    assert report["finished"] and [trial["target"] for trial in trials[:2]] == [1000, 0]
    assert best["rate"] == max(trial["rate"] for trial in trials if not trial["lost"])
    assert best["sent"] == best["received"] == sum(core["frames"] for core in best["cores"])
    assert all(0 < core["p50_ns"] <= core["p99_ns"] <= core["max_ns"] for core in best["cores"])
    counted = arrived(net)
    assert counted["packets"] == report["send"]["sent"] == counted["bytes"] / 60


@needs_root
@pytest.mark.slow
def test_the_load_test_finds_the_rate_of_a_bottleneck(gale, net):
    net.cable("a", "tx")
    net.cable("rx", "b")
    net.shell("ip link add br0 type bridge mcast_snooping 0; ip link set dev br0 up;"
              "ip link set dev a master br0; ip link set dev b master br0;"
              "tc qdisc add dev b root tbf rate 9600kbit burst 12000 limit 12000")  # 20,000 frames a second
    text = gale("doctor", "--send", "tx", "--receive", "rx", "--trial", "300ms", inside=net.namespace).stdout
    assert 1000 <= int(text.split("Highest rate without loss: ")[1].split()[0]) < 22_000


def test_the_load_test_floods_neither_a_used_link_nor_a_wrong_one(gale, net):
    net.cable()
    net.cable("rx2", "tx2")
    net.shell("ip address add 192.0.2.1/24 dev tx2")
    used = gale("doctor", "--send", "tx2", "--receive", "rx2", inside=net.namespace, status=1)
    assert "192.0.2.1" in used.stderr
    net.shell("ip address flush dev tx2")
    wrong = gale("doctor", "--send", "tx", "--receive", "rx2", "--cores", min(os.sched_getaffinity(0)),
                 inside=net.namespace, status=1)
    assert "nothing that was sent on tx arrived on rx2" in wrong.stderr
    assert arrived(net)["packets"] < 1000


def test_the_load_test_does_not_blame_the_cable_for_the_mtu(gale, net):
    net.cable()
    arguments = "--send", "tx", "--receive", "rx", "--size", 9000
    assert "exceed the MTU" in gale("doctor", *arguments, inside=net.namespace, status=1).stderr
