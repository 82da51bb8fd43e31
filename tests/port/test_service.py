# SPDX-License-Identifier: BSD-3-Clause
"""What systemd sees: the unit, readiness and the watchdog."""

import ctypes
import os
import re
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from support import PATIENCE

PTRACE_DETACH, PTRACE_SEIZE, PTRACE_INTERRUPT = 17, 0x4206, 0x4207
WAIT_FOR_THREADS = 0x40000000


@pytest.fixture
def manager(runtime_folder):
    """The socket to which a service reports."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind(f"{runtime_folder}/notify")
        listener.settimeout(PATIENCE)
        yield listener


def await_message(manager, start):
    manager.settimeout(PATIENCE)
    while not manager.recv(1000).startswith(start):
        pass


def test_the_watchdog_is_fed_only_while_every_lcore_turns(listen, manager):
    environment = {"NOTIFY_SOCKET": manager.getsockname(), "WATCHDOG_USEC": "200000"}
    live = listen("lo", env=os.environ | environment)
    assert manager.recv(1000).startswith(b"READY=1")
    await_message(manager, b"WATCHDOG=1")

    threads = Path(f"/proc/{live.process.pid}/task").glob("*/comm")
    lcore = next(int(name.parent.name) for name in threads if "lcore" in name.read_text())
    ptrace = ctypes.CDLL(None).ptrace
    if ptrace(PTRACE_SEIZE, lcore, None, None) != 0:
        pytest.skip("this user may not pause a thread")
    try:
        ptrace(PTRACE_INTERRUPT, lcore, None, None)
        os.waitpid(lcore, WAIT_FOR_THREADS)
        manager.settimeout(0.5)
        with pytest.raises(TimeoutError):
            for _ in range(15):  # past those that were on their way
                manager.recv(1000)
    finally:
        ptrace(PTRACE_DETACH, lcore, None, None)
    await_message(manager, b"WATCHDOG=1")
    live.process.terminate()
    await_message(manager, b"STOPPING=1")
    live.process.finish()


def test_a_run_that_cannot_start_is_never_ready(gale, net, manager):
    environment = os.environ | {"NOTIFY_SOCKET": manager.getsockname()}
    gale("flows", "-i", "absent", inside=net.namespace, env=environment, status=1)
    manager.setblocking(False)
    with pytest.raises(BlockingIOError):
        manager.recv(1000)


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_systemd_accepts_the_unit(gale, build, tmp_path):
    text = (build / "apps/systemd/gale@.service").read_text()
    unit = tmp_path / "gale@test.service"
    unit.write_text(re.sub(r"!\S+/gale ", f"!{gale.path} ", text))
    result = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert result.returncode == 0 and unit.name not in result.stderr, result.stderr
