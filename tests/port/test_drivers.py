# SPDX-License-Identifier: BSD-3-Clause
"""Each row of the table of drivers' quirks, resets and short memory, against a fake NIC."""

import pytest

import wire
from support import wait_until

DRIVERS = ["mlx5_pci", "net_bnxt", "net_ena", "net_ixgbe", "net_e1000_igb", "net_igc", "net_ice"]
DRIVERS += ["net_i40e", "net_mlx4", "net_mana"]
HIDE_MISSED = ["net_mlx4", "net_mana", "net_ixgbe_vf", "net_e1000_igb_vf", "net_virtio"]


@pytest.fixture
def start(gale, net, traffic, fake_nic, tmp_path):
    """start(driver) reads a NIC, each of whose queues has the flows `start.flows`."""
    path, flows = traffic(100, longest=8000)
    net.cable(mtu=9000)

    def start(driver, arguments="", queues=1, ports=1, **settings):
        names = [f"net_pcap{n}" + queues * f",rx_pcap={path}" + arguments for n in range(ports)]
        topology = {
            "spouts": {"in": {"type": "packets", "ports": names, "parallelism": queues}},
            "bolts": {
                "flows": {
                    "type": "aggregate",
                    "from": "in",
                    "by": list(wire.KEY),
                    "window": "100ms",
                    "compute": {"packets": "count", "bytes": "sum(bytes)"},
                },
                "out": {"type": "print", "from": "flows", "format": "json"},
            },
        }
        environment = fake_nic.environment(driver=driver, interface="rx", **settings)
        file = gale.topology(topology)
        return wire.Listener(gale, tmp_path, "run", file, inside=net.namespace, env=environment)

    start.flows = flows
    return start


def port(live, number=0):
    prefix = f"port.net_pcap{number}."
    return {name.removeprefix(prefix): value for name, value in live.figures.items()}


@pytest.mark.parametrize("driver", DRIVERS)
def test_frames_are_whole_on_the_vector_path_with_a_full_ring(start, driver):
    live = start(driver).stop()
    assert live.flows == start.flows
    figures = port(live)
    assert (figures["receive_path"], figures["descriptors"]) == ("Vector", 4096)
    assert figures["clock"] == "software" and figures["mbufs_unreturned"] == 0
    assert figures["mtu"] >= 9000
    assert live.process.errors.count("net_pcap0:") == (driver in HIDE_MISSED)  # warnings


@pytest.mark.parametrize("driver", HIDE_MISSED)
def test_a_driver_that_cannot_count_its_loss_is_named(start, driver):
    live = start(driver).stop()
    assert live.flows == start.flows and port(live)["loss"] == "not counted"
    assert f"{driver} does not count the frames that find its ring full" in live.process.errors


def test_an_unknown_driver_gets_a_ring_that_its_pool_can_fill(start):
    live = start("net_unknown_vf").stop()
    assert live.flows == start.flows and port(live)["descriptors"] == 1024
    assert "trust on" in live.process.errors


@pytest.mark.parametrize("driver", ["mlx5_pci", "net_mlx4", "net_mana"])
def test_a_bifurcated_nic_keeps_the_mtu_of_the_host(net, start, driver):
    net.shell("ip link set dev rx mtu 4000")
    assert port(start(driver).stop())["mtu"] == 4000
    assert "mtu 4000" in net.shell("ip link show dev rx")


def test_the_mtu_argument(start, fake_nic):
    assert port(start("net_i40e", ",mtu=1500").stop())["mtu"] == 1500
    assert fake_nic.last("configure")["chains"] == 0
    with pytest.raises(AssertionError, match="run: sudo ip link set dev rx mtu 1500"):
        start("mlx5_pci", ",mtu=1500")


@pytest.mark.parametrize(
    "driver, clock", [("mlx5_pci", "hardware"), ("net_igc", "software"), ("net_ice", "software")]
)
def test_timestamps_on_request_only_where_they_are_right(start, fake_nic, driver, clock):
    live = start(driver, ",timestamps").stop()
    assert port(live)["clock"] == clock and live.flows == start.flows
    assert fake_nic.last("configure")["stamps"] == (clock == "hardware")
    assert ("gives no timestamps" in live.process.errors) == (clock == "software")


@pytest.mark.parametrize(
    "driver, counters, missed, errors",
    [
        # Its q_errors include failed allocations, which lose nothing.
        ("mlx5_pci", {"rx_phy_discard_packets": 20, "rx_q0_errors": 300}, 21, 0),
        ("mlx5_pci", {"rx_length_errors": 7}, 1, 7),  # which only its kernel interface has
        ("net_mlx4", {"rx_errors": 2, "rx_q0_errors": 300}, 1, 2),  # as on mlx5
        ("net_ena", {"bad_checksums": 20}, 1, 0),
        ("net_ixgbe", {"bad_checksums": 20, "rx_crc_errors": 3, "rx_q0_errors": 300}, 301, 3),
        ("net_bnxt", {"rx_errors": 2, "rx_q0_errors": 3}, 1, 2),
    ],
)
def test_each_loss_counts_once(start, fake_nic, driver, counters, missed, errors):
    live = start(driver)
    fake_nic.set_counters(rx_missed_errors=1, **counters)
    figures = port(live.stop())
    assert (figures["dropped_missed"], figures["dropped_errors"]) == (missed, errors)


@pytest.mark.parametrize(
    "driver, queues, drops", [("net_ixgbe", 2, 1), ("net_ixgbe", 1, 0), ("net_e1000_igb", 2, 0)]
)
def test_a_full_queue_drops_only_where_that_is_counted(start, fake_nic, driver, queues, drops):
    assert port(start(driver, queues=queues).stop())["queues"] == queues
    assert fake_nic.last("rx_queue")["drop_en"] == drops


@pytest.mark.parametrize("driver, event", [("net_ixgbe", "reset"), ("net_ena", "hang")])
def test_a_device_is_started_again_after_a_reset(start, fake_nic, driver, event):
    live = start(driver, queues=2)
    live.wait_for(received=200)
    fake_nic.set_event(event)
    live.wait_for(received=400)
    twice = {flow: (4 * n, 4 * size) for flow, (n, size) in start.flows.items()}
    wait_until(lambda: live.flows == twice, "the windows to close")
    fake_nic.set_counters(rx_missed_errors=5)
    figures = port(live.stop())
    assert (figures["resets"], figures["dropped"], figures["mbufs_unreturned"]) == (1, 5, 0)
    assert len(fake_nic.log("promiscuous")) == 2
    assert live.process.rows[-1]["lossy"]


@pytest.mark.parametrize("outcome, status", [("recovered", 0), ("failed", 1)])
def test_a_driver_that_recovers_by_itself_is_waited_for(start, fake_nic, outcome, status):
    live = start("net_bnxt")
    fake_nic.set_event("recovering")
    live.says("the device is being reset")
    live.says("link is down")
    fake_nic.set_event(outcome)
    live.says("link is up" if status == 0 else "was removed")
    if status:
        live.process.finish(status)
    else:
        assert port(live.stop())["resets"] == 1
    assert len(fake_nic.log("start")) == 1


@pytest.mark.parametrize(
    "hugepages, queues, descriptors, node, words",
    [
        ("500 500", 4, 4096, 1, ""),
        ("500 70", 4, 2048, 1, "4 receive queues of 2048 descriptors and not 4 of 4096"),
        ("500 20", 2, 512, 1, "--reserve 1G --node 1"),
        ("500 0", 4, 4096, 0, "its rings are on another NUMA node"),
    ],
)
def test_two_ports_share_the_hugepages(start, fake_nic, hugepages, queues, descriptors, node, words):
    live = start("net_i40e", queues=4, ports=2, hugepages=hugepages).stop()
    for number in range(2):
        figures = port(live, number)
        assert (figures["queues"], figures["descriptors"]) == (queues, descriptors)
    assert {line["node"] for line in fake_nic.log("pool") + fake_nic.log("rx_queue")} == {node}
    assert words in live.process.errors and ("hugepages" in live.process.errors) == bool(words)


def test_too_few_hugepages_for_any_ring(start):
    with pytest.raises(AssertionError, match="no memory for its rings; run: sudo dpdk-hugepages"):
        start("net_i40e", hugepages="1 1")


@pytest.mark.parametrize("driver, dropped", [("ena", 10), ("mlx5_core", 7), ("veth", 0)])
def test_a_kernel_driver_that_hides_its_drops(net, listen, fake_nic, driver, dropped):
    """A veth counts in rx_dropped the frames that exceed its MTU."""
    net.cable(mtu=9000)
    net.shell("ip link set dev rx mtu 1500")
    fake_nic.set_counters(rx_packets=1000, rx_out_of_buffer=100)
    live = listen("rx", env=fake_nic.environment(kernel_driver=driver))
    fake_nic.set_counters(rx_packets=2000, rx_out_of_buffer=103, rx_discards_phy=4)
    sender = (
        "import socket; s = socket.socket(socket.AF_PACKET, socket.SOCK_RAW); s.bind(('tx', 0))\n"
        "for _ in range(10):\n"
        "    try: s.send(bytes(3000))\n"
        "    except OSError: pass"
    )
    net.run("python3", "-c", sender)
    assert live.stop().figures["port.rx.dropped_missed"] == dropped


@pytest.mark.parametrize("size, merged", [(1000, False), (5000, True)])
def test_offloads_are_named_once_they_change_the_counts(net, listen, size, merged):
    net.cable()
    net.shell("ip address add 10.1.0.1/24 dev tx; ip neigh add 10.1.0.2 lladdr 2:0:0:0:0:1 dev tx")
    live = listen("tx")
    sender = (
        "import socket; s = socket.socket(type=socket.SOCK_DGRAM); UDP_SEGMENT = 103\n"
        "s.setsockopt(socket.SOL_UDP, UDP_SEGMENT, 1000)\n"
        f"for _ in range(2): s.sendto(bytes({size}), ('10.1.0.2', 9))"
    )
    net.run("python3", "-c", sender)
    assert live.stop().packets["received"] == 2
    assert live.process.errors.count("fewer packets are counted than were on the wire") == merged
    assert ("tx-udp-segmentation off" in live.process.errors) == merged
    assert ("port.tx.offloads" in live.figures) == merged
