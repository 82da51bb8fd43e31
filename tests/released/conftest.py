# SPDX-License-Identifier: BSD-3-Clause
"""Fixtures that give the release's sources, and compile C against old or new headers."""

import functools
import subprocess

import pytest

from release import COMMIT, outside
from support import BUILD, ROOT


@pytest.fixture(autouse=True)
def private_folders(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def redis(spawn, tmp_path):
    return outside.Redis(spawn, tmp_path)


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    """The release's tree. It comes from git, so that no later edit can change it."""
    command = ["git", "-C", ROOT, "archive", COMMIT, "README.md", "apps", "docs", "include"]
    try:
        archive = subprocess.run(command, capture_output=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        pytest.skip(f"git cannot give the released commit {COMMIT[:7]}: the history is absent")
    folder = tmp_path_factory.mktemp("released")
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    return folder


@pytest.fixture(scope="session")
def compiled(released, tmp_path_factory):
    """compiled(source, *flags) gives a plugin built on the released headers, or as told."""

    @functools.cache
    def compile_once(source, *flags, headers=released / "include", program=False):
        output = tmp_path_factory.mktemp("c") / (source.stem + ("" if program else ".so"))
        kind = [f"-L{BUILD}", f"-Wl,-rpath,{BUILD}", "-lgale"] if program else ["-shared", "-fPIC"]
        strict = ["-Werror=implicit-function-declaration", "-Werror=incompatible-pointer-types"]
        command = ["cc", "-std=gnu11", "-O1", "-fno-strict-aliasing", *strict, f"-I{headers}"]
        subprocess.run([*command, "-o", output, source, *flags, *kind], check=True)
        return output

    return compile_once


@pytest.fixture(params=["released-headers", "current-headers"])
def headers(request, released):
    """The first keeps compiled code working, and the second keeps its source compiling."""
    return (released if request.param == "released-headers" else ROOT) / "include"
