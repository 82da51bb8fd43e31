# SPDX-License-Identifier: BSD-3-Clause
"""Windows of a port across a stop or a crash of a run with --state."""

import signal
import time

import pytest

import wire
from support import frame, json_lines, wait_until
from test_marks import start_of

WINDOW = 2


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL], ids=["stop", "crash"])
def test_only_the_windows_that_span_the_downtime_are_partial(gale, net, tmp_path, how):
    net.cable()
    state, output, capture = tmp_path / "state", tmp_path / "rows.json", wire.capture(tmp_path / "one.pcap", [frame()])
    count = {"type": "aggregate", "from": "wire", "window": f"{WINDOW}s", "fill": "1m"}
    count["compute"] = {"packets": "count", "rate": "rate"}
    bolts = {"count": count, "out": {"type": "print", "from": "count", "format": "json", "file": output}}
    topology = gale.topology({"spouts": {"wire": {"type": "packets", "ports": ["rx"]}}, "bolts": bolts})

    def start():
        return wire.Listener(gale, tmp_path, "run", topology, "--state", state, "--checkpoint", "50ms", inside=net.namespace)

    def send_in_next_window():
        time.sleep(WINDOW - time.time() % WINDOW)
        net.replay(capture, loops=10)
        return time.time() // WINDOW * WINDOW

    def newest():
        return max(int(path.name[11:]) for path in state.glob("checkpoint-[0-9]*"))

    live = start()
    whole, cut = send_in_next_window(), send_in_next_window()
    live.wait_for(counted=20)
    seen = newest()
    wait_until(lambda: newest() > seen + 1)
    stopping = time.time()
    live.process.stop(None, how)
    stopped = time.time()
    time.sleep(0.3)
    starting = time.time()
    live = start()
    started = time.time()
    net.replay(capture, loops=5)
    if time.time() > cut + WINDOW:
        pytest.skip("the machine is too busy to restart within one window")
    wait_until(lambda: len(output.read_text().splitlines()) >= 3)
    live.stop()

    rows = {start_of(row): row for row in json_lines(output.read_text())}
    assert [(rows[start]["packets"], "partial" in rows[start]) for start in (whole, cut, cut + WINDOW)] == [
        (10, False),
        (15, True),
        (0, False),
    ]
    unseen = WINDOW - 15 / rows[cut]["rate"]
    assert starting - stopped <= unseen <= started - stopping + 0.5
