# SPDX-License-Identifier: BSD-3-Clause
"""Fixtures for the tests of live input."""

import os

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


class FakeNic:
    """The test's side of fake_nic.h."""

    def __init__(self, library, folder):
        self.library, self.folder = library, folder
        folder.mkdir()

    def environment(self, **settings):
        sanitizer = os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
        own = {f"FAKE_NIC_{name.upper()}": value for name, value in settings.items()}
        own |= {"LD_PRELOAD": str(self.library), "FAKE_NIC": str(self.folder)}
        return os.environ | own | {"ASAN_OPTIONS": sanitizer}

    def _write(self, name, text):
        (self.folder / "next").write_text(text)
        (self.folder / "next").rename(self.folder / name)

    def set_counters(self, **values):
        self._write("counters", "".join(f"{name} {value}\n" for name, value in values.items()))

    def set_event(self, event):
        self._write("event", event)

    def log(self, call):
        """The arguments of each such call that the device has had."""
        lines = [line.split() for line in (self.folder / "log").read_text().splitlines()]
        calls = [[word.split("=") for word in words] for name, *words in lines if name == call]
        return [{key: int(value) for key, value in pairs} for pairs in calls]

    def last(self, call):
        return self.log(call)[-1]


@pytest.fixture
def fake_nic(build, tmp_path):
    return FakeNic(build / "tests/port/fake-nic.so", tmp_path / "nic")
