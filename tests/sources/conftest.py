# SPDX-License-Identifier: BSD-3-Clause
"""Fixtures for the tests of sources."""

import contextlib

import pytest

import kafka_cluster
import outside


@pytest.fixture(autouse=True)
def private_folders(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("TMPDIR", str(tmp_path))


@pytest.fixture
def redis_with(spawn, tmp_path):
    return lambda *settings, **options: outside.Redis(spawn, tmp_path, *settings, **options)


@pytest.fixture
def redis(redis_with):
    return redis_with()


@pytest.fixture
def kafka_with(spawn):
    return lambda brokers=1: kafka_cluster.Cluster(spawn, brokers)


@pytest.fixture
def kafka(kafka_with):
    return kafka_with()


@pytest.fixture
def proxy():
    """proxy(cluster) makes a kafka_cluster.Proxy, which is closed when the test ends."""
    with contextlib.ExitStack() as made:
        yield lambda *arguments: made.enter_context(contextlib.closing(kafka_cluster.Proxy(*arguments)))


@pytest.fixture
def device():
    """device() makes an outside.Device, which is closed when the test ends."""
    made = []

    def make(**options):
        made.append(outside.Device(**options))
        return made[-1]

    yield make
    for each in made:
        each.close()
