# SPDX-License-Identifier: BSD-3-Clause
"""Runs the commands that the manual shows, and compares their output with the page.

Each section of a page is a test, which runs the section's code blocks in order, among the files of
scripts/sample-traffic and in a network namespace that has the recipes' veth pair.

    console   Commands after "$ ", each followed by its standard output on a terminal. One that ends
              in "&" runs beside the others until a `gale kill`, and must then exit with 0.
    yaml      If its first line is "# NAME", it is saved as that file.
    json      What the webhook must have been sent, in a section that reads the variable SLACK.
    sh        In the README and the recipes, commands whose output is not shown. The guides use it
              for what needs the reader's own machines, so there it is not run.

A comment on the line before a block changes the check. With "<!-- wait -->", a command is repeated
until its output is right. With "<!-- varies, but has: A | B -->", as for measured times, the page and
the output need only both have those phrases.

To write the present output into the pages, run these tests with GALE_RENEW=1 and without xdist.
"""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
from typing import NamedTuple

import pytest

from support import BUILD, PATIENCE, ROOT, blocks, wait_until

sys.path += [str(ROOT / "tests/clickhouse"), str(ROOT / "tests/sources")]
import databases
import kafka_cluster

RECIPES = ROOT / "docs/recipes.md"
WHOLLY_RUN = [ROOT / "README.md", RECIPES]
RENEW = bool(os.environ.get("GALE_RENEW"))
# They install packages and build. CI does the same in steps of its own.
NOT_RUN = ("scripts/demo", "scripts/test")


class Block(NamedTuple):
    note: str
    language: str
    text: str


def sections(page):
    """The blocks under each heading that has any to run."""
    found, heading = {}, None
    pattern = r"^#+ ([^\n]*)|^(?:<!-- ([^\n]*) -->\n)?```(\w*)\n(.*?)^```"
    for title, *block in re.findall(pattern, page.read_text(), re.M | re.S):
        heading = title or heading
        if not title and (block[1] != "sh" or page in WHOLLY_RUN):
            found.setdefault(heading, []).append(Block(*block))
    return {title: each for title, each in found.items() if {"console", "sh"} & {block.language for block in each}}


def commands(block):
    """Each command, with the output that is shown for it or None."""
    if block.language == "sh":
        return [(line, None) for line in block.text.splitlines() if not line.startswith(NOT_RUN)]
    found = re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", block.text, re.M)
    assert "".join(f"$ {command}\n{shown}" for command, shown in found) == block.text
    return found


class Terminal:
    """Runs shell commands as a reader does, on a terminal of 110 columns."""

    def __init__(self, spawn, folder, enter, environment):
        self.spawn, self.enter, self.jobs = spawn, enter, []
        self.options = {"cwd": folder, "env": os.environ | environment}

    def run(self, command):
        # The namespace already makes us root.
        command = re.sub(r"\bsudo ", "", command)
        if command.endswith("&"):
            job = self.spawn(*self.enter, "bash", "-c", f"exec {command[:-1]}", **self.options)
            self.jobs.append(job)
            wait_until(lambda: "listening on" in job.errors, command)
            return ""
        shell = f"stty cols 110 rows 50; set -o pipefail; {{ {command}\n}} 2>errors"
        result = subprocess.run(
            [*self.enter, "script", "-qec", shell, "/dev/null"],
            stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, timeout=PATIENCE, **self.options,
        )
        assert result.returncode == 0, f"{command}\n{result.stdout}{(self.options['cwd'] / 'errors').read_text()}"
        lines = re.sub(r"\x1b\[[\d;]*m", "", result.stdout).splitlines()
        return "".join(line.rstrip() + "\n" for line in lines)

    def check(self, command, shown, note):
        """Returns what the page should show."""
        if note == "wait":
            # While renewing, the right output is unknown, so it has a few seconds to appear.
            with contextlib.suppress(AssertionError):
                wait_until(lambda: self.run(f"{command} || true") == shown, timeout=3 if RENEW else PATIENCE)
        printed = self.run(command)
        if "gale kill" in command:
            self.jobs.pop().finish()
        if note not in ("", "wait"):
            phrases = re.fullmatch("varies, but has: (.*)", note)[1].split(" | ")
            assert all(phrase in printed for phrase in phrases), f"$ {command}\n{printed}"
            if all(phrase in shown for phrase in phrases):
                return shown
        if shown is None:
            return None
        assert RENEW or printed == shown, f"$ {command}\n{printed}"
        return printed


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    subprocess.check_call([ROOT / "scripts/sample-traffic", folder])
    return folder


@pytest.fixture
def terminal(request, samples, spawn, netns, tmp_path):
    """terminal(text) has the files, and the link or the servers, that the text needs."""

    def server(variable):
        if variable == "SLACK":
            return request.getfixturevalue("webhook").url
        if variable == "KAFKA":
            cluster = kafka_cluster.Cluster(spawn)
            cluster.create("talkers", 1)
            return cluster.brokers[0]
        if not shutil.which("clickhouse-server"):
            pytest.skip("clickhouse-server is not installed")
        database = databases.Debian(tmp_path).start()
        request.addfinalizer(database.stop)
        return database.url

    def make(text):
        folder = tmp_path / "work"
        shutil.copytree(samples, folder, copy_function=os.symlink)
        for name, target in ("build", BUILD), ("scripts", ROOT / "scripts"):
            (folder / name).symlink_to(target)
        if "traffic.pcap" in text:  # as scripts/demo makes it
            subprocess.check_call([BUILD / "perf/gale-traffic", folder / "traffic.pcap", "--packets", "3000000"])
        servers = {name: server(name) for name in ("SLACK", "KAFKA", "CLICKHOUSE") if re.search(rf"[$=]{name}\b", text)}
        environment = {"PATH": f"{BUILD}:{os.environ['PATH']}", "SHELL": "/bin/bash", "TERM": "xterm", "LC_ALL": "C.UTF-8"}
        # The servers are on the host's loopback. All else that opens a socket stays in a namespace.
        isolated = not servers and re.search(r"sudo |&$", text, re.M)
        made = Terminal(spawn, folder, netns().enter if isolated else [], environment | servers)
        assert isolated or "sudo " not in text
        link = next(block for block in blocks(RECIPES, "sh") if "veth" in block)
        if "lab0" in text and link not in text:
            made.run(" && ".join(link.splitlines()))
        return made

    return make


CASES = [
    pytest.param(page, section, id=f"{page.stem}-{re.sub(r'[^a-z]+', '-', title.lower()).strip('-')}")
    for page in [*WHOLLY_RUN, *sorted(ROOT.glob("docs/guides/*.md"))]
    for title, section in sections(page).items()
]


@pytest.mark.parametrize("page, section", CASES)
def test_the_commands_print_what_the_page_shows(page, section, terminal, request):
    text = "".join(block.text for block in section)
    shell = terminal(text)
    for block in section:
        if block.language in ("console", "sh"):
            results = [(command, shell.check(command, shown, block.note)) for command, shown in commands(block)]
            if RENEW and block.language == "console":
                renewed = "".join(f"$ {command}\n{printed}" for command, printed in results)
                page.write_text(page.read_text().replace(f"```console\n{block.text}```", f"```console\n{renewed}```"))
        elif block.language == "yaml" and (name := re.match(r"# (\S+\.yaml)\n", block.text)):
            (shell.options["cwd"] / name[1]).write_text(block.text)
        elif block.language == "json" and "=SLACK" in text:
            assert request.getfixturevalue("webhook").posted == [json.loads(block.text)]
        else:
            assert page not in WHOLLY_RUN, f"this block would not be checked:\n{block.text}"
    assert not shell.jobs


@pytest.mark.parametrize("page", WHOLLY_RUN, ids=lambda page: page.stem)
def test_no_block_is_passed_over(page):
    assert page.read_text().count("```") == 2 * sum(map(len, sections(page).values()))
