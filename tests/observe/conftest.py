# SPDX-License-Identifier: BSD-3-Clause
"""A real terminal, for the full-screen views."""

import subprocess

import pytest


@pytest.fixture
def tmux(runtime_folder):
    def run(*arguments):
        command = ["tmux", "-u", "-f", "/dev/null", "-S", f"{runtime_folder}/tmux", *arguments]
        return subprocess.run(command, capture_output=True, text=True).stdout

    yield run
    run("kill-server")
