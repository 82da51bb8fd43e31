# SPDX-License-Identifier: BSD-3-Clause
"""Fixtures that run the collector on a capture of exports, or on a socket."""

import socket

import pytest
from exporters import Listening, result_of, topology, write_exports


@pytest.fixture
def collect(gale, tmp_path):
    """collect(datagrams or a capture, *bolts, **options of the spout) gives a Result."""

    def run(datagrams, *bolts, status=0, **options):
        capture = write_exports(tmp_path / "exports.pcap", datagrams) if isinstance(datagrams, list) else datagrams
        stats = tmp_path / "stats.json"
        done = gale("run", topology(gale, {"exports": capture, **options}, *bolts), "--stats", stats, status=status)
        return result_of(done.stdout, done.stderr, stats)

    return run


@pytest.fixture
def listen(gale, tmp_path):
    """listen(*arguments) starts a command with --collect, and gives a Listening."""
    return lambda *arguments, port=None: Listening(gale, tmp_path, lambda address: (*arguments, "--collect", address), port)


@pytest.fixture
def sender():
    with socket.socket(type=socket.SOCK_DGRAM) as udp:
        yield udp
