# SPDX-License-Identifier: BSD-3-Clause
"""Windows of live traffic that a start, a stop, a link, a loss or a step of the clock has touched."""

import datetime
import os
import signal
import time
from pathlib import Path

import pytest

import wire
from support import frame, wait_until

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="it needs root")
both_paths = pytest.mark.parametrize("port", ["rx", pytest.param("xdp:rx", marks=needs_root)])
FAKETIME = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)
WINDOW = 0.2


@pytest.fixture
def burst(net, tmp_path):
    """burst(sport, count) sends into the cable."""
    net.cable()

    def send(sport, count=10, interface="tx"):
        data = frame("::1", "::2", sport=sport, payload=bytes(1400))
        net.replay(wire.capture(tmp_path / "burst.pcap", [data]), interface, loops=count)

    return send


def start_of(row):
    return datetime.datetime.fromisoformat(row["window"][:23] + "+00:00").timestamp()


def shown(live, sport, count=10):
    """Waits until windows with all those packets have closed, and returns them."""

    def rows():
        return [row for row in live.process.rows if row["sport"] == sport]

    wait_until(lambda: sum(row["packets"] for row in rows()) == count, f"the packets from {sport}")
    return rows()


def marks(rows):
    return {mark for row in rows for mark in ("late", "partial", "lossy") if row.get(mark)}


def run_rates(gale, net, tmp_path, ports, window):
    topology = gale.topology({
        "spouts": {"wire": {"type": "packets", "ports": ports}},
        "bolts": {"count": {"type": "aggregate", "from": "wire", "by": ["sport"], "window": window,
                            "compute": {"packets": "count", "rate": "rate"}},
                  "out": {"type": "print", "from": "count"}},
    })
    return wire.Listener(gale, tmp_path, "run", topology, inside=net.namespace)


@both_paths
def test_a_cut_window_has_the_rate_of_the_time_covered(gale, net, burst, tmp_path, port):
    before = time.time()
    live = run_rates(gale, net, tmp_path, [port], "8760h")
    listening = time.time()
    time.sleep(0.3)  # a silent link is covered, before the packets and after them
    burst(1, 100)
    time.sleep(0.3)
    stopping = time.time()
    (row,) = live.stop().process.rows
    assert marks([row]) == {"partial"} and row["packets"] == 100
    assert stopping - listening <= 100 / row["rate"] <= time.time() - before


def test_the_time_that_a_link_is_down_is_not_covered(gale, net, burst, tmp_path):
    before = time.time()
    live = run_rates(gale, net, tmp_path, ["rx"], "8760h")
    burst(1, 100)
    net.shell("ip link set dev tx down")
    time.sleep(1)
    net.shell("ip link set dev tx up")
    live.says("link is up")
    (row,) = live.stop().process.rows
    assert 100 / row["rate"] <= time.time() - before - 1


def test_one_link_of_two_that_is_down_leaves_the_rates(gale, net, burst, tmp_path):
    net.cable("rx2", "tx2")
    net.shell("ip link set dev tx2 down")
    live = run_rates(gale, net, tmp_path, ["rx", "rx2"], "200ms")
    time.sleep(WINDOW)
    burst(1)
    rows = shown(live, 1)
    assert marks(rows) == {"lossy"} and all(row["rate"] == row["packets"] * 5 for row in rows)
    live.stop()


@both_paths
def test_only_the_windows_that_lost_packets_are_lossy(listen, burst, port):
    # With this filter the ring holds whole frames, and so fewer.
    live = listen(port, options=["--every", "200ms", "--filter", "ip6[0] > 0"])
    time.sleep(WINDOW)
    burst(1)
    assert not marks(shown(live, 1))
    live.process.send_signal(signal.SIGSTOP)
    burst(2)
    time.sleep(2 * WINDOW)
    burst(3, 60_000)
    live.process.send_signal(signal.SIGCONT)
    live.says("dropped so far")
    time.sleep(2 * WINDOW)
    burst(4)
    assert not marks(shown(live, 4))
    rows = live.stop().process.rows
    assert marks([row for row in rows if row["sport"] == 3][-1:]) == {"lossy"}
    if port == "rx":  # the kernel's stamps show that the ring still had room
        assert not marks(shown(live, 2))


@pytest.mark.skipif(not FAKETIME, reason="it needs libfaketime")
@both_paths
@pytest.mark.parametrize("step", [-3600, -2, 3600])
def test_windows_go_on_after_the_clock_steps(listen, burst, tmp_path, port, step):
    offset = tmp_path / "offset"
    offset.write_text("+0")
    # The C library is preloaded too, since libfaketime deadlocks with jemalloc.
    faked = {"LD_PRELOAD": f"{FAKETIME} libc.so.6", "FAKETIME_TIMESTAMP_FILE": str(offset),
             "FAKETIME_NO_CACHE": "1", "DONT_FAKE_MONOTONIC": "1"}
    live = listen(port, options=["--every", "200ms"], env=os.environ | faked)
    time.sleep(3 if step == -2 else WINDOW)
    stepped = time.time()
    if port == "rx":  # these are stamped before the step, and read after it
        live.process.send_signal(signal.SIGSTOP)
    burst(1)
    if port != "rx":
        live.wait_for(received=10)
    time.sleep(2 * WINDOW)
    (tmp_path / "new").write_text(f"{step:+}")
    (tmp_path / "new").replace(offset)
    live.process.send_signal(signal.SIGCONT)
    old = shown(live, 1)
    assert all(stepped - WINDOW <= start_of(row) <= time.time() for row in old)
    assert "late" not in marks(old)

    time.sleep(2 * WINDOW)
    sent = time.time()
    burst(2)
    new = shown(live, 2)
    assert all(sent - WINDOW <= start_of(row) - step <= time.time() for row in new)
    assert marks(new) == ({"partial"} if step == -2 else set())
    assert live.stop().process.errors.count("stepped back") == (step < 0)
