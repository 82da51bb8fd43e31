# SPDX-License-Identifier: BSD-3-Clause
"""Which plugins a run loads, whose names win, and feeds with rows of their own."""

import fcntl
import re
import subprocess
import termios
from pathlib import Path

import pytest

from outside import await_rows, column, start
from support import wait_until

HEADERS = "#include <stdio.h>\n#include <gale/feed.h>\n#include <gale/gale.h>\n"


@pytest.fixture
def compile_c(tmp_path, root):
    def build(name, source, *flags):
        command = ["cc", f"-I{root}/include", "-xc", "-", "-o", tmp_path / name, *(flags or ["-shared", "-fPIC"])]
        subprocess.run(command, input=HEADERS + source, text=True, check=True)
        return tmp_path / name

    return build


def loaded(process):
    return set(re.findall(r"gale-\w+(?=\.so)|hiredis", Path(f"/proc/{process.pid}/maps").read_text()))


def test_a_type_loads_only_its_plugin(gale, redis, tmp_path):
    log = tmp_path / "a.log"
    log.write_text("a\n")
    redis("SADD", "logs", str(log))
    for number, (options, through, wanted) in enumerate(
        [
            ({"files": [log]}, None, {"gale-tail"}),
            ({"files": [log]}, "obedient", {"gale-tail", "gale-multilang"}),
            ({"coordinator_set": "logs", "redis": redis.address}, None, {"gale-tail", "gale-redis", "hiredis"}),
        ]
    ):
        process = start(gale, {"type": "tail", "positions": tmp_path / str(number)} | options, through=through)
        await_rows(process, 1)
        assert loaded(process) == wanted
        process.stop()


def test_a_mistyped_name_is_compared_with_every_plugin(gale):
    assert 'did you mean "shell_spout"' in start(gale, {"type": "shel_spout"}).finish(2).errors


def spout_named(name):
    return """
        struct row { uint64_t mine; };
        static gale_step next(gale_task *task) {
            gale_out out = gale_out_begin(task, 0);
            GALE_EMIT(&out, GALE_UNANCHORED, (struct row){ 7 });
            gale_out_end(&out);
            return GALE_DONE;
        }
        GALE_SPOUT(NAME, .output = GALE_FIELDS(struct row, mine), .next = next);
        GALE_EXPORT(NAME_spout)""".replace("NAME", name)


def with_plugins(gale, plugins, spout, **bolts):
    bolts = bolts or {"out": {"type": "print", "from": "in"}}
    return gale.topology({"plugins": plugins, "spouts": {"in": spout}, "bolts": bolts})


@pytest.mark.parametrize("name", ["lines", "redis"])
def test_a_plugins_type_wins_over_a_standard_one(gale, compile_c, name):
    plugin = compile_c("mine.so", spout_named(name))
    assert gale.rows("run", with_plugins(gale, [plugin], {"type": name})) == [{"mine": 7}]
    listing = gale("components", "--plugin", plugin)
    assert listing.stdout.count(f"\n  {name}\n") + listing.stdout.count(f"\n  {name} ") == 1
    assert "redis_push" in listing.stdout and not listing.stderr


def test_two_plugins_cannot_share_a_name(gale, compile_c):
    plugins = [compile_c(name, spout_named("lines")) for name in ("a.so", "b.so")]
    errors = gale("check", with_plugins(gale, plugins, {"type": "lines"}), status=2).stderr
    assert "b.so" in errors and '"lines", a name that is taken' in errors


def test_a_plugins_grouping_wins_over_a_built_in_one(gale, compile_c):
    source = """
        static void choose(void *state, const void *rows, unsigned count, gale_choices *choices) {
            for (unsigned i = 0; i < 2 * count; i++)
                gale_choose(choices, i / 2, i % 2);
        }
        static const gale_grouping both = { .name = "shuffle", .choose = choose };
        GALE_EXPORT_GROUPING(both)"""
    out = {"type": "print", "from": {"component": "in", "grouping": "shuffle"}, "parallelism": 2, "ordered": False}
    path = with_plugins(gale, [compile_c("mine.so", source)], {"type": "lines", "input": "-"}, out=out)
    assert gale.rows("run", path, input="a\n") == [{"text": "a"}] * 2


@pytest.mark.parametrize("name", ["lines", "redis"])
def test_a_programs_own_type_wins_even_if_it_comes_last(build, compile_c, name):
    if "libasan" in (needs := subprocess.check_output(["ldd", build / "libgale.so"], text=True)) or "libtsan" in needs:
        pytest.skip("the program would have to be built with the sanitizer")
    source = spout_named(name).replace(f"GALE_EXPORT({name}_spout)", "") + """
        int main(int argc, char **argv) {
            gale_add_named(gale_topology_new("first"), "push", "redis_push");
            gale_register_type(GALE_ABI, &NAME_spout);
            gale_topology *topology = gale_topology_new("second");
            gale_add_named(topology, "in", "NAME");
            GALE_FROM(gale_add_named(topology, "out", "print"), "in");
            return gale_run(topology);
        }""".replace("NAME", name)
    program = compile_c("program", source, f"-L{build}", "-lgale", f"-Wl,-rpath,{build}")
    assert subprocess.check_output([program], text=True).replace(" ", "") == '{"mine":7}\n'


TYPED_FEED = """
    struct row { uint64_t number; };
    static unsigned decode(gale_task *task, gale_parcel *parcel, unsigned first, void *rows, unsigned room) {
        for (unsigned i = 0; i < room; i++)
            memcpy((struct row *)rows + i, parcel->bytes.data + parcel->records[first + i].offset, 8);
        return room;
    }
    static void run(gale_feed *feed, void *argument) {
        gale_parcel *parcel = gale_parcel_new("numbers");
        for (uint64_t number = 0; number < 5000; number++)
            gale_parcel_add(parcel, &number, sizeof number);
        gale_feed_put(feed, parcel);
        gale_feed_end(feed);
        while (gale_feed_wait(feed, GALE_SECOND))
            continue;
        parcel = gale_feed_returned(feed);
        fprintf(stderr, "acked %u\\n", parcel->acked);
        gale_parcel_free(parcel);
    }
    static bool open_task(gale_task *task) {
        gale_feed_settings settings = { run, .reliable = RELIABLE, .retries = 1 };
        return *(gale_feed **)gale_state(task) = gale_feed_open_with(task, settings, &(gale_feed_format){ decode });
    }
    static void close_task(gale_task *task) { gale_feed_close(*(gale_feed **)gale_state(task)); }
    GALE_SPOUT(numbers, .traits = GALE_TRACKED, .output = GALE_FIELDS(struct row, number),
               .state_size = sizeof(gale_feed *), .open = open_task, .close = close_task, GALE_FEED_CALLBACKS);
    GALE_EXPORT(numbers_spout)

    static unsigned execute(gale_task *task, const void *untyped, unsigned count) {
        const struct row *rows = untyped;
        bool *failed = gale_state(task);
        gale_out out = gale_out_begin(task, 0);
        for (unsigned i = 0; i < count; i++)
            if (rows[i].number % 1000 == 7 && !failed[rows[i].number]++)
                gale_fail_row(task, i);
            else
                GALE_EMIT(&out, i, rows[i]);
        gale_out_end(&out);
        return count;
    }
    GALE_BOLT(fail_once, .input = GALE_FIELDS(struct row, number), .output = GALE_FIELDS(struct row, number),
              .state_size = 5000, .execute = execute);
    GALE_EXPORT(fail_once_bolt)"""


@pytest.mark.parametrize("reliable", [True, False])
def test_a_feed_with_its_own_rows_replays_those_that_fail(gale, compile_c, reliable):
    plugin = compile_c("mine.so", TYPED_FEED.replace("RELIABLE", str(int(reliable))))
    bolts = {"once": {"type": "fail_once", "from": "in"}, "out": {"type": "print", "from": "once"}}
    process = gale.start("run", with_plugins(gale, [plugin], {"type": "numbers"}, **bolts)).finish()
    assert sorted(column(process, "number")) == [n for n in range(5000) if reliable or n % 1000 != 7]
    assert "acked 5000" in process.errors


def unread(pipe):
    return fcntl.ioctl(pipe, termios.FIONREAD, bytes(4)) != bytes(4)


def test_a_stop_keeps_what_lines_took_from_a_pipe(gale):
    process = gale.start("run", with_plugins(gale, [], {"type": "lines", "input": "-"}), stdin=subprocess.PIPE)
    process.feed(b"first\n")
    await_rows(process, 1)
    gale("deactivate", "test")
    process.feed(b"second\n")
    wait_until(lambda: not unread(process.stdin), "the pipe to be read")
    assert column(process.stop()) == ["first", "second"]
