# SPDX-License-Identifier: BSD-3-Clause
"""`gale top`, in a real terminal."""

import shlex

from loads import LAST, stats, trickle
from support import wait_until


def test_top_names_the_bottleneck_and_follows_keys(gale, tmux, tmp_path):
    def shows(text):
        return wait_until(lambda: text in (screen := tmux("capture-pane", "-p")) and screen, text)

    (flag := tmp_path / "hang").touch()
    gale.start("run", trickle(gale, "alpha", hang_while=flag, pin=LAST))
    beta = gale.start("run", trickle(gale, "beta"))
    stats(gale, "alpha")
    stats(gale, "beta")
    command = f"{shlex.join(gale.command('top'))}; echo status $?; sleep 600"
    tmux("new-session", "-d", "-x", "80", "-y", "24", command)

    screen = shows("Bottleneck: work:0 has not returned")
    rows = [line.split() for line in screen.splitlines()]
    assert rows[0][:2] == ["alpha", "active"]
    assert any(row[:2] == ["work:0", str(LAST)] for row in rows)
    assert "SERVICE p99" in screen and "TAKEN" in screen

    tmux("send-keys", "p")
    shows("period: last minute")
    tmux("send-keys", "Tab")
    shows("beta  active")
    beta.stop()
    shows("these are the last figures")

    tmux("resize-window", "-x", "30", "-y", "4")
    tmux("send-keys", "Down", "Right", "NPage")
    tmux("resize-window", "-x", "80", "-y", "24")
    tmux("send-keys", "q")
    assert "TASK" not in shows("status 0")


def test_without_a_terminal_it_prints_once(gale):
    assert "no topology is running" in gale("top", status=1).stderr
    gale.start("run", trickle(gale))
    stats(gale)
    text = gale("top", "test").stdout
    assert text.startswith("test  active") and "work:0" in text
    assert all(line.isprintable() for line in text.splitlines())
