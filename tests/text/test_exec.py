# SPDX-License-Identifier: BSD-3-Clause
"""exec: what a program is given, what becomes of its failures, and undo."""

import os
import signal
import subprocess
from pathlib import Path

import pytest
from chains import chain, lines, parse
from support import wait_until


@pytest.fixture
def log(tmp_path):
    (tmp_path / "log").touch()
    return tmp_path / "log"


def script(log, text, *arguments):
    """A command whose script has the log as $0, and its output added to that."""
    return ["sh", "-c", f'exec >>"$0"; {text}'.replace("{", "{{").replace("}", "}}"), log, *arguments]


def each_line(gale, command, **options):
    return chain(gale, lines(), {"type": "exec", "command": command, **options})


def test_values_are_single_arguments_in_order(gale, log):
    values = ["a b", "$(id); `id` 'x' \"y\" *", "{text}", "\\n", *map(str, range(40))]
    command = script(log, 'printf "%s|" $# "$@"; echo', "{text}", "--size={length(text)}")
    assert gale("run", each_line(gale, command), input="\n".join(values)).stdout == ""
    assert log.read_text().splitlines() == [f"2|{value}|--size={len(value)}|" for value in values]


def test_a_value_is_no_option_and_has_no_nul(gale, log):
    errors = gale("run", each_line(gale, script(log, 'echo "$1"', "{text}")), input="-rf\nfine\n", status=1).stderr
    assert "taken for an option" in errors and '"-rf"' in errors and log.read_text() == "fine\n"
    path = each_line(gale, script(log, 'echo "$2"', "--", "{text}"))
    assert "NUL" in gale("run", path, input="-rf\na\0b\n", status=1).stderr
    assert log.read_text() == "fine\n-rf\n"


def test_a_program_inherits_nothing(gale, log):
    def ignore_signals():
        for number in (signal.SIGCHLD, signal.SIGUSR2):
            signal.signal(number, signal.SIG_IGN)

    with open(os.devnull) as extra:
        for command in (["cp", "/proc/self/status", log], script(log, "cat; ls /proc/self/fd")):
            path = each_line(gale, command)
            gale("run", path, f"--cores={min(os.sched_getaffinity(0))}", input="x\n", pass_fds=[extra.fileno()], preexec_fn=ignore_signals)
    status = dict(line.split(":\t") for line in log.read_text().splitlines()[:-4])
    assert int(status["SigBlk"], 16) == 0 and int(status["SigIgn"], 16) & 0x7FFFFFFF == 0
    assert f"Cpus_allowed_list:\t{status['Cpus_allowed_list']}\n" in Path("/proc/self/status").read_text()
    assert log.read_text().split()[-4:] == ["0", "1", "2", "3"]  # the last is ls's own


def test_failures_are_retried_and_reported(gale, log):
    text = 'echo "$1"; [ "$1" = good ] || [ $(wc -l <"$0") = 2 ] || { printf "no\\033 way\\n" >&2; exit 3; }'
    path = each_line(gale, script(log, text, "{text}"), retries=1)
    errors = gale("run", path, input="flaky\nbad\ngood\n", status=1).stderr
    assert log.read_text().split() == ["flaky", "flaky", "bad", "bad", "good"]
    assert "bad` exited with status 3: no\\x1b way" in errors


def test_a_timeout_kills_all_that_the_program_started(gale, log):
    path = each_line(gale, script(log, "sleep 60 & echo $!; wait"), timeout="500ms", retries=0)
    assert "killed at its timeout" in gale("run", path, input="x\n", status=1).stderr
    stat = Path(f"/proc/{int(log.read_text())}/stat")
    wait_until(lambda: not stat.exists() or " Z " in stat.read_text(), "the end of sleep")


def test_check_and_tune_run_nothing(gale, log, tmp_path):
    (tmp_path / "in").write_text("x\n" * 1000)
    path = chain(gale, lines(tmp_path / "in"), {"type": "exec", "command": script(log, "echo ran")})
    gale("check", path)
    gale("tune", path, "--trial=100ms", f"--cores={min(os.sched_getaffinity(0))}", "-o", tmp_path / "placement")
    assert log.read_text() == ""


@pytest.mark.parametrize(
    "options, status, message",
    [
        ({"command": ["{text}"]}, 2, "fixed program"),
        ({"command": "logger {text}"}, 2, "is a list"),
        ({"command": ["python3.11", "-c", "print('{text}')"]}, 2, "pass it as an argument"),
        ({"command": ["sudo", "/bin/bash", "-ec", "echo {text}"]}, 2, "pass it as an argument"),
        ({"command": ["true", "{txet}"]}, 2, 'did you mean "text"?'),
        ({"command": ["true"], "limit": 3}, 2, "needs an undo"),
        ({"command": ["true"], "undo": ["true"]}, 2, "rows of an alert"),
        ({"command": ["no-such-program"]}, 1, 'no program "no-such-program"'),
    ],
)
def test_mistakes_stop_the_start(gale, options, status, message):
    assert message in gale("run", each_line(gale, **options), status=status).stderr


def start_undoing(gale, log, add="echo +$1", remove="echo -$1", **options):
    """A run that raises a key at the line "KEY 1", and clears it at "KEY 0"."""
    alert = {"type": "alert", "by": ["key"], "when": "on == 1", "silence": "1h"}
    run = {"type": "exec", "key": ["key"], "command": script(log, add, "{key}"), "undo": script(log, remove, "{key}")}
    path = chain(gale, lines(), parse({"key": "text", "on": "u8"}, pattern="(?<key>.) (?<on>.)"), alert, run | options)
    return gale.start("run", path, stdin=subprocess.PIPE)


def await_log(log, expected):
    wait_until(lambda: len(log.read_text().split()) >= len(expected.split()), expected)
    assert log.read_text().split() == expected.split()


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_keys_wait_for_the_limit_and_are_undone_however_the_run_ends(gale, log, how):
    process = start_undoing(gale, log, limit=2, reset=script(log, "echo reset"))
    await_log(log, "reset")
    process.feed("a 1\nb 1\nc 1\nd 1\nc 0\na 0\nb 0\ne 1\n")
    # A kill just after an undo may repeat it, so the last command is none.
    await_log(log, "reset +a +b -a +d -b +e")
    assert '{"key":"c"} waits' in process.stop(0 if how == signal.SIGTERM else -how, how).errors
    wait_until(lambda: sorted(log.read_text().split()[7:]) == ["-d", "-e"], "the last two keys to be undone")


def test_a_command_that_failed_is_undone_too(gale, log):
    process = start_undoing(gale, log, add="echo +$1; false", retries=0)
    process.feed("a 1\n")
    assert "exited with status 1" in process.finish(1).errors
    await_log(log, "+a -a")


def test_an_undo_that_failed_keeps_its_place_and_is_tried_again(gale, log):
    process = start_undoing(gale, log, remove='echo -$1; [ $(wc -l <"$0") != 2 ]', retries=0, limit=1)
    process.feed("a 1\na 0\nb 1\n")
    await_log(log, "+a -a -a +b")
    process.finish(1)
    await_log(log, "+a -a -a +b -b")
