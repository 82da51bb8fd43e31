# SPDX-License-Identifier: BSD-3-Clause
"""The command's core: help, usage errors, `components`, and plugins."""

import re
import subprocess

import pytest

from support import frame, write_pcap


def test_every_verb_has_help(gale):
    verbs = re.findall(r"^  (\w+) ", gale("--help").stdout, re.M)
    assert {"run", "check", "components", "new"} <= set(verbs)
    manual = gale("manual").stdout
    for verb in verbs:
        assert gale(verb, "--help").stdout.startswith(f"Usage: gale {verb}")
        assert f"gale {verb}" in manual
    assert re.fullmatch(r"gale \d+\.\d+\.\d+ \(plugin ABI \d+\)\n", gale("--version").stdout)


def test_completion(gale):
    ask = "COMP_WORDS=(gale run --du) COMP_CWORD=2; _gale gale --du run; echo $COMPREPLY"
    script = gale("completion").stdout + ask
    assert subprocess.check_output(["bash"], input=script, text=True) == "--duration\n"


@pytest.mark.parametrize(
    "arguments, message",
    [
        ([], "Usage:"),
        (["chekc"], 'did you mean "check"?'),
        (["run"], "expected TOPOLOGY.yaml"),
        (["new", "a", "b"], 'unexpected argument "b"'),
        (["run", "a", "--coers=1"], 'did you mean "cores"?'),
        (["run", "a", "--cores"], "needs a value"),
        (["run", "a", "--busy-poll=1"], "takes no value"),
        (["run", "a", "--name=x", "--name=y"], "given twice"),
        (["run", "wordcount", "--set=input=-", "--duration=soon"], "duration"),
        (["components", "lokup"], 'did you mean "lookup"?'),
    ],
)
def test_usage_errors(gale, arguments, message):
    result = gale(*arguments, status=2)
    assert message in result.stderr and result.stdout == ""


def test_a_failed_write_is_a_failure(gale):
    with open("/dev/full", "w") as full:
        assert "No space" in gale("components", stdout=full, status=1).stderr


def test_components(gale):
    listed = gale("components").stdout
    assert all(f"\n  {name} " in listed for name in ("packets", "lookup", "sequence", "parallelism"))
    assert re.search(r"\n  line_bytes +u\d+ ", gale("components", "packets").stdout)
    assert "keep, drop (default keep)" in " ".join(gale("components", "lookup").stdout.split())


@pytest.fixture
def plugin(tmp_path, root):
    def build(source):
        path = tmp_path / "mine.so"
        command = ["cc", "-shared", "-fPIC", f"-I{root}/include", "-xc", "-", "-o", path]
        subprocess.run(command, input="#include <gale/gale.h>\n" + source, text=True, check=True)
        return path.name

    return build


def echo_with(gale, plugin, source="in", **options):
    spouts = {"in": {"type": "lines", "input": "-"}}
    bolts = {"out": {"type": "print", "from": source, **options}}
    return gale.topology({"plugins": [plugin], "spouts": spouts, "bolts": bolts})


FOREIGN = "#undef GALE_ABI\n#define GALE_ABI 99\n"
BOLT = """static unsigned run(gale_task *task, const void *rows, unsigned count) { return count; }
GALE_BOLT(mine, .execute = run); GALE_EXPORT(mine_bolt)"""
TWIN = ' static const gale_type twin = { "mine", .execute = run }; GALE_EXPORT(twin)'
FUTURE = "void gale_future(void); void use(void) { gale_future(); }"


@pytest.mark.parametrize(
    "source, message",
    [
        (FOREIGN + BOLT, "built for ABI 99"),
        (FOREIGN + BOLT + FUTURE, "built for ABI 99"),
        (BOLT + FUTURE, "undefined symbol: gale_future"),
        (BOLT + TWIN, '"mine", a name that is taken'),
        ("int nothing;", "exports no type"),
    ],
    ids=["abi", "abi-and-symbol", "symbol", "taken", "empty"],
)
def test_plugins_are_refused_by_name(gale, plugin, source, message):
    errors = gale("check", echo_with(gale, plugin(source)), status=2).stderr
    assert "plugin mine.so" in errors and message in errors


def test_a_custom_grouping(gale, plugin):
    name = plugin("""
        static void choose(void *state, const void *rows, unsigned count, gale_choices *choices) {
            for (unsigned i = 0; i < count; i++)
                for (unsigned target = 0; target < ((const gale_text *)rows)[i].size; target++)
                    gale_choose(choices, i, target);
        }
        static const gale_grouping by_size = { .name = "by_size", .choose = choose };
        GALE_EXPORT_GROUPING(by_size)""")
    source = {"component": "in", "grouping": "by_size"}
    path = echo_with(gale, name, source, parallelism=3, ordered=False)
    rows = gale.rows("run", path, input="a\n\nccc\n")
    assert sorted(row["text"] for row in rows) == ["a", "ccc", "ccc", "ccc"]


def test_new_writes_a_working_plugin_and_overwrites_nothing(gale, tmp_path):
    folder = tmp_path / "my bolt"
    gale("new", folder)
    assert "No such file" in gale("check", folder / "topology.yaml", "--set=input=x", status=2).stderr
    subprocess.run(["make", "-C", folder, "CFLAGS=-Wall -Werror"], check=True)
    capture = write_pcap(tmp_path / "c.pcap", [(0, frame()), (1, frame(src="::1", dst="::2"))])
    rows = gale.rows("run", folder / "topology.yaml", "--set", f"input={capture}")
    assert rows == [{"hops": 0, "packets": 2, "sources": 2}]

    (folder / "bolt.c").unlink()
    assert "exists already" in gale("new", folder, status=1).stderr
    assert not (folder / "bolt.c").exists()
