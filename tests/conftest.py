# SPDX-License-Identifier: BSD-3-Clause
"""Fixtures for the end-to-end tests. Plain helpers are in support.py, which any test can import."""

import http.server
import json
import os
import shutil
import subprocess
import tempfile
import threading

import pytest

import support


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests marked slow")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--slow"):
        slow = [item for item in items if item.get_closest_marker("slow")]
        config.hook.pytest_deselected(items=slow)
        items[:] = [item for item in items if item not in slow]


@pytest.fixture(scope="session")
def build():
    """The build folder: GALE_BUILD, or build/."""
    return support.BUILD


@pytest.fixture(scope="session")
def root():
    """The top of the source tree."""
    return support.ROOT


@pytest.fixture(autouse=True)
def runtime_folder(monkeypatch):
    """Keeps each test's control sockets apart. The path is short, as a socket's must be."""
    with tempfile.TemporaryDirectory(prefix="gale-") as folder:
        monkeypatch.setenv("XDG_RUNTIME_DIR", folder)
        yield folder


@pytest.fixture
def spawn(tmp_path):
    """spawn(*command) starts a support.Process, which is killed when the test ends."""
    processes = []

    def start(*command, **options):
        processes.append(support.Process(command, tmp_path / f"process-{len(processes)}", **options))
        return processes[-1]

    yield start
    for process in reversed(processes):
        process.discard()


@pytest.fixture
def gale(spawn, tmp_path):
    """The command: gale(*arguments) runs it to its end, gale.start(*arguments) beside the test."""
    return support.Gale(spawn, tmp_path)


@pytest.fixture
def free_port():
    return support.free_port


@pytest.fixture
def wait_until():
    return support.wait_until


@pytest.fixture(scope="session")
def captures():
    """The folder of public captures, which are not part of the project."""
    if not support.CAPTURES.is_dir():
        pytest.skip(f"the public captures are not in {support.CAPTURES}")
    return support.CAPTURES


@pytest.fixture
def netns(spawn):
    """netns() makes a support.Namespace: a network of its own, with only loopback."""

    def make():
        if not shutil.which("unshare") or subprocess.run([*support.UNSHARE, "true"]).returncode:
            pytest.skip(f"user {os.geteuid()} may not make network namespaces")
        return support.Namespace(spawn)

    return make


@pytest.fixture
def webhook():
    """A server on loopback, with its `url` and the objects `posted` to it."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            server.posted.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.send_header("Connection", "close")
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.posted, server.url = [], f"http://127.0.0.1:{server.server_port}/hook"
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield server
        server.shutdown()


@pytest.fixture(params=["", "-AVX512F", "-AVX2"], ids=["widest", "no-avx512", "no-avx2"])
def each_simd_level(request, monkeypatch):
    monkeypatch.setenv("GLIBC_TUNABLES", f"glibc.cpu.hwcaps={request.param}")
