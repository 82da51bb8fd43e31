# SPDX-License-Identifier: BSD-3-Clause
"""Fixtures for the tests of live input."""

import pytest

import wire


@pytest.fixture
def net(netns):
    return wire.Network(netns())


@pytest.fixture
def listen(gale, net, tmp_path):
    """listen(*ports) starts `gale flows` on them, inside the test's network."""

    def start(*ports, options=(), **process):
        inputs = [word for port in ports for word in ("-i", port)]
        arguments = ("flows", *inputs, "--format", "json", *options)
        return wire.Listener(gale, tmp_path, *arguments, inside=net.namespace, **process)

    return start


@pytest.fixture
def traffic(gale, tmp_path):
    """traffic(count) gives a mixed capture, and the flows that Gale finds in that file."""

    def make(count, **options):
        path = wire.capture(tmp_path / f"{count}.pcap", wire.mixed_frames(count, **options))
        return path, wire.totals(gale.rows("flows", path, "--format", "json"))

    return make
