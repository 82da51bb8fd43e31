# SPDX-License-Identifier: BSD-3-Clause
"""A new cluster for each test, on a network and a ZooKeeper that the tests of one file share."""

import os
import subprocess

import pytest

import rig
from support import UNSHARE, ZOOKEEPER_JAR


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    if not ZOOKEEPER_JAR.exists():
        pytest.skip("ZooKeeper is not installed")
    if subprocess.run([*UNSHARE, "true"]).returncode:
        pytest.skip(f"user {os.geteuid()} may not make network namespaces")
    network = rig.Network(tmp_path_factory.mktemp("net"))
    yield network
    network.close()


@pytest.fixture
def cluster(network, gale, tmp_path):
    cluster = rig.Cluster(network, gale, tmp_path)
    yield cluster
    cluster.close()


@pytest.fixture
def stream(network):
    stream = rig.Stream(network.redis)
    yield stream
    stream.end()
