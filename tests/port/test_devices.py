# SPDX-License-Identifier: BSD-3-Clause
"""Devices that DPDK drives: memif, vhost and tap with real peers, and a fake NIC."""

import datetime
import os
import resource
import signal
import time

import pytest

from support import frame, wait_until, write_pcap

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="it needs root")
MEMIF = "net_memif0,role=server,socket=gale-test"  # abstract, so within the namespace


@pytest.fixture
def testpmd(net, spawn):
    """testpmd(device, ...) forwards what is replayed on "tx" to that device."""

    def start(*devices, options=(), memory=("--no-huge", "--no-shconf")):
        cpu = min(os.sched_getaffinity(0))
        eal = [*memory, "-m", 256, "--no-pci", "--no-telemetry", f"--lcores=(0,1)@{cpu}"]
        vdevs = [f"--vdev={device}" for device in devices]
        command = ["stdbuf", "-oL", "dpdk-testpmd", *eal, *vdevs, "--", "--total-num-mbufs=8192"]
        return spawn(*net.namespace.enter, *command, "--stats-period=100", *options)

    return start


def sent_by(testpmd):
    """What it handed to its ports, by its own closing figures."""
    return int(testpmd.stop().output.rsplit("TX-packets:", 1)[1].split()[0])


def test_memif_counts_every_frame_of_peers_that_come_and_go(listen, testpmd):
    live, sent = listen(MEMIF), 0
    # The second peer's frames span four mbufs. (Its driver garbles those that find half the room.)
    for visit, options in enumerate(([], ["--txpkts=2000,2000,2000,2000"]), 1):
        options = ["--forward-mode=txonly", "--txonly-multi-flow", *options]
        peer = testpmd("net_memif0,socket=gale-test", options=options)
        live.says("link is up", visit)
        wait_until(lambda: "NIC statistics" in peer.output, "testpmd to send")
        time.sleep(0.2)
        # It leaves a full ring behind.
        live.process.send_signal(signal.SIGSTOP)
        sent += sent_by(peer)
        live.process.send_signal(signal.SIGCONT)
        live.says("link is down", visit + 1)
    live.stop()
    assert sent > 0
    assert live.packets["received"] == live.packets["counted"] == sent
    assert live.figures["port.net_memif0.received"] == sent
    assert live.figures["port.net_memif0.mbufs_unreturned"] == 0


@pytest.mark.slow
def test_memif_survives_peers_that_are_killed_while_it_polls(listen, testpmd):
    live = listen(MEMIF, options=["--busy-poll"])
    for visit in range(1, 11):
        peer = testpmd("net_memif0,socket=gale-test", options=["--forward-mode=txonly"])
        live.says("link is up", visit)
        time.sleep(0.2)
        peer.stop(None, signal.SIGKILL)
        live.says("link is down", visit + 1)
    assert live.stop().packets["counted"] > 0


@pytest.mark.slow
def test_a_second_memif_peer_connects_while_the_first_floods(listen, testpmd):
    live = listen(MEMIF, "net_memif1,role=server,socket=gale-test,id=1")
    for port in range(2):
        testpmd(f"net_memif0,socket=gale-test,id={port}", options=["--forward-mode=txonly"])
        live.says(f"net_memif{port}: link is up")
    time.sleep(1)
    live.stop()
    assert all(live.figures[f"port.net_memif{port}.received"] > 0 for port in range(2))


@pytest.mark.slow
def test_vhost_reads_every_queue_of_its_guest(listen, testpmd, runtime_folder):
    path = f"{runtime_folder}/vhost"
    live = listen(f"net_vhost0,iface={path},queues=2")
    options = ["--forward-mode=txonly", "--txq=2", "--rxq=2"]
    peer = testpmd(f"net_virtio_user0,path={path},queues=2", options=options)
    live.says("link is up")
    wait_until(lambda: live.process.rows, "flows")
    peer.stop()
    live.stop()
    assert live.figures["port.net_vhost0.queue0_received"] > 0
    assert live.figures["port.net_vhost0.queue1_received"] > 0


@needs_root
def test_a_capture_looped_1000_times_returns_every_mbuf(net, listen, traffic):
    path, flows = traffic(20, longest=8000)
    live = listen("net_tap0,iface=wire")
    net.shell("ip link set dev wire mtu 9000 txqueuelen 20000")
    net.replay(path, "wire", loops=1000)
    live.stop()
    assert live.flows == {flow: (1000 * n, 1000 * size) for flow, (n, size) in flows.items()}
    assert live.figures["port.net_tap0.mbufs_unreturned"] == 0


@needs_root
def test_tap_counts_what_the_kernel_could_not_queue(net, listen, traffic):
    path, _ = traffic(3000)
    live = listen("net_tap0,iface=wire")
    live.process.send_signal(signal.SIGSTOP)
    net.replay(path, "wire")
    live.process.send_signal(signal.SIGCONT)
    live.stop()
    assert live.packets["dropped"] > 0
    assert live.packets["received"] + live.packets["dropped"] == 3000


def test_tap_survives_a_full_queue_of_signals(net, listen, traffic):
    """The driver asks for a real-time signal for each frame. Past the limit, it gets SIGIO."""
    path, _ = traffic(500)
    live = listen("net_tap0,iface=wire")
    resource.prlimit(live.process.pid, resource.RLIMIT_SIGPENDING, (10, 10))
    live.process.send_signal(signal.SIGSTOP)
    net.replay(path, "wire")
    live.process.send_signal(signal.SIGCONT)
    assert live.stop().packets["received"] == 500


def test_drops_of_a_device_add_up_across_resets(listen, traffic, fake_nic):
    def set_counters(missed, errors, queue):
        fake_nic.set_counters(rx_missed_errors=missed, rx_errors=errors, rx_q0_errors=queue)

    path, flows = traffic(100)
    set_counters(1000, 1000, 0)  # from before Gale
    live = listen(f"net_pcap0,rx_pcap={path}", env=fake_nic.environment())
    set_counters(1007, 1002, 0)
    live.says("9 of 109 packets dropped so far: 7 found no room in the device, 2 were damaged")
    set_counters(3, 0, 0)
    live.wait_for(dropped=12)
    set_counters(3, 0, 20)  # the queue knows of more than the port does
    live.stop()
    assert live.flows == flows
    assert live.packets["dropped"] == 20
    assert live.figures["port.net_pcap0.dropped_errors"] == 2
    assert live.figures["port.net_pcap0.spread"] == "one queue"


@pytest.mark.parametrize("clock", ["hardware", "software"])
def test_the_clock_in_use_is_named(listen, fake_nic, tmp_path, clock):
    arrived = int(time.time()) - 1
    path = write_pcap(tmp_path / "one.pcap", [(arrived * 10**9, frame())])
    environment = fake_nic.environment() if clock == "hardware" else None
    live = listen(f"net_pcap0,rx_pcap={path}", env=environment)
    live.stop()
    assert live.figures["port.net_pcap0.clock"] == clock
    stamped = datetime.datetime.fromisoformat(live.process.rows[0]["first"]).timestamp()
    assert (abs(stamped - arrived) < 0.5) == (clock == "hardware")


def test_eal_arguments_reach_dpdk(gale, net):
    arguments = ("flows", "-i", "net_null0", "--duration", "10ms")
    result = gale(*arguments, "--eal", "--log-level=lib.eal:debug", inside=net.namespace)
    assert "EAL: " in result.stderr and "EAL" not in result.stdout
    result = gale(*arguments, "--eal", "--no-such-flag", inside=net.namespace, status=1)
    assert "check the eal setting" in result.stderr and result.stdout == ""


@pytest.mark.parametrize(
    "port, words",
    [("net_nothing0", "net_nothing0"), ("net_memif0,socket=gale-test", "needs its server")],
)
def test_a_device_that_cannot_start_is_named(gale, net, port, words):
    assert words in gale("flows", "-i", port, inside=net.namespace, status=1).stderr


def test_topologies_in_one_program_can_use_a_device_in_turn(build, net, tmp_path):
    capture = write_pcap(tmp_path / "in.pcap", [(10**18, frame())])
    own, other = (f"net_pcap{n},rx_pcap={capture}" for n in (0, 1))
    eal = "--no-huge", "--no-pci", "--no-shconf", "--no-telemetry", "-m", 256, f"--vdev={own}"
    lcores = f"--lcores=(0,1)@{min(os.sched_getaffinity(0))}"
    output = net.run(build / "tests/port/reuse-ports", *eal, lcores, "--", own, own, other, other)
    assert output.splitlines() == ["status 0, received 1, ports 1"] * 4
