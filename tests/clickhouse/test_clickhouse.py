# SPDX-License-Identifier: BSD-3-Clause
"""The clickhouse sink. The tests of the newer types run if GALE_CHDB names a folder node_modules
that has chdb."""

import json
import os
import random
import shutil
import signal
import socket
import time
from types import SimpleNamespace

import pytest

from databases import Chdb, Debian, Proxy
from support import JAVA, ZOOKEEPER_JAR, Process, certificate, frame, free_port, wait_until, write_pcap

EVERY_KIND = {"a": "u8", "b": "u16", "c": "u32", "d": "u64", "e": "i32", "f": "i64", "g": "double"}
EVERY_KIND |= {"h": "bool", "at": "time", "v4": "ip", "v6": "ip", "mac": "mac", "text": "text"}
ROW = {"a": 255, "b": 65535, "c": 2**32 - 1, "d": 2**64 - 1, "e": -(2**31), "f": -(2**63), "g": 0.1, "h": True}
ROW |= {"at": "2024-05-01T12:00:00.123456789Z", "v4": "192.0.2.1", "v6": "2001:db8::1"}
ROW |= {"mac": "02:00:00:00:00:ff", "text": "'); DROP TABLE t; \\ \t\n é" + "x" * 200}
NUMBERS = [255, 65535, 2**32 - 1, 2**64 - 1, -(2**31), -(2**63)]


def serving(kind, tmp_path_factory):
    server = kind(tmp_path_factory.mktemp("clickhouse")).start()
    yield server
    server.stop()


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    if not shutil.which("clickhouse-server"):
        pytest.skip("clickhouse-server is not installed")
    yield from serving(Debian, tmp_path_factory)


@pytest.fixture(scope="module")
def modern(tmp_path_factory):
    if not os.environ.get("GALE_CHDB"):
        pytest.skip("GALE_CHDB does not name a folder with chdb")
    yield from serving(Chdb, tmp_path_factory)


@pytest.fixture(params=["old", "modern"])
def server(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def loader(gale, tmp_path):
    """loader(server, table, fields, rows) is a topology that inserts the rows. Without rows it
    follows the file `log`, to which loader.add(numbers) appends rows of one field `n`."""
    log = tmp_path / "log"
    log.touch()

    def topology(server, table, fields={"n": "u64"}, rows=None, bolts={}, **options):
        if rows is not None:
            log.write_text("".join(json.dumps(row) + "\n" for row in rows))
        source = {"type": "lines", "input": log} if rows is not None else {"type": "tail", "files": [log], "start": "beginning"}
        parse = {"type": "parse", "from": "source", "fields": fields}
        store = {"type": "clickhouse", "from": "rows", "url": server.url, "table": table, "delay": "10ms"}
        return gale.topology({"spouts": {"source": source}, "bolts": {"rows": parse, "store": store | options} | bolts})

    def add(numbers):
        with log.open("a") as file:
            file.write("".join(f'{{"n": {n}}}\n' for n in numbers))

    topology.add = add
    return topology


@pytest.fixture(autouse=True)
def positions(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "positions"))


def numbers(server, table):
    return [int(n) for n in server(f"SELECT n FROM {table} ORDER BY n").split()]


def test_every_kind_reaches_a_new_table_of_an_old_server(gale, loader, old):
    table = old.table()
    gale("run", loader(old, table, EVERY_KIND, [ROW], create=True))
    [row] = old.rows(f"SELECT * FROM {table}")
    assert [int(value) for value in row[:6]] == NUMBERS
    assert row[6:13] == [0.1, 1, "1714564800123456789", "192.0.2.1", "2001:db8::1", ROW["mac"], ROW["text"]]


def test_the_table_that_check_prints_takes_every_kind(gale, loader, modern):
    table = modern.table()
    topology = loader(modern, table, EVERY_KIND, [ROW])
    modern(gale("check", topology).stdout.partition("fits its rows:")[2])
    gale("run", topology)
    [row] = modern.rows(f"SELECT * FROM {table}")
    assert [int(value) for value in row[:6]] == NUMBERS
    addresses = ["::ffff:192.0.2.1", "2001:db8::1", ROW["mac"]]
    assert row[6:13] == [0.1, True, "2024-05-01 12:00:00.123456789", *addresses, ROW["text"]]


OLD_TYPES = [
    ("u8", 200, "Int16", "x", "200"),
    ("i32", -5, "Nullable(Int64)", "x", "-5"),
    ("u64", 2**63 - 1, "Int64", "x", str(2**63 - 1)),
    ("i64", 7, "UInt64", "x", "7"),
    ("u32", 7, "Float64", "x", "7"),
    ("double", 0.25, "Float32", "x", "0.25"),
    ("bool", True, "UInt32", "x", "1"),
    ("u16", 443, "String", "x", "443"),
    ("time", "2024-05-01T12:00:00.9Z", "DateTime('Asia/Tokyo')", "x", "2024-05-01 21:00:00"),
    ("ip", "192.0.2.1", "UInt32", "IPv4NumToString(x)", "192.0.2.1"),
    ("ip", "192.0.2.1", "FixedString(16)", "IPv6NumToString(x)", "::ffff:192.0.2.1"),
    ("mac", "02:00:00:00:00:ff", "UInt64", "MACNumToString(x)", "02:00:00:00:00:FF"),
    ("text", "de", "Nullable(FixedString(3))", "hex(x)", "646500"),
]
MODERN_TYPES = [
    ("ip", "192.0.2.1", "IPv4", "x", "192.0.2.1"),
    ("ip", "::ffff:192.0.2.1", "Nullable(IPv4)", "x", "192.0.2.1"),
    ("time", "2024-05-01T12:00:00.9999Z", "DateTime64(3, 'UTC')", "x", "2024-05-01 12:00:00.999"),
    ("time", "1969-12-31T23:59:59.9999Z", "DateTime64(3, 'UTC')", "x", "1969-12-31 23:59:59.999"),
    ("text", "de", "LowCardinality(Nullable(String))", "x", "de"),
    ("u32", 7, "SimpleAggregateFunction(sum, UInt64)", "x", "7"),
]


def test_fields_are_converted_to_the_types_of_a_table_that_exists(gale, loader, server):
    cases = list(enumerate(OLD_TYPES + MODERN_TYPES * isinstance(server, Chdb)))
    columns = ", ".join(f"x{i} {case[2]}" for i, case in reversed(cases))
    table = server.table(f"extra UInt8 DEFAULT 9, {columns}")
    fields, row = ({f"x{i}": case[part] for i, case in cases} for part in (0, 1))
    gale("run", loader(server, table, fields, [row]))
    wanted = ", ".join(case[3].replace("(x)", f"(x{i})") if case[3] != "x" else f"x{i}" for i, case in cases)
    assert server(f"SELECT extra, {wanted} FROM {table}").split("\t") == ["9", *(case[4] for _, case in cases)]


@pytest.mark.parametrize(
    "kind, column, message",
    [
        ("u64", "n UInt32", "is UInt32, which cannot hold a field of kind u64; UInt64 can"),
        ("double", "n Int64", "is Int64, which cannot hold"),
        ("u64", "n Float32", "is Float32, which cannot hold"),
        ("text", "n Array(String)", "is Array(String), which cannot hold"),
        ("u64", "n DateTime", "is DateTime, which cannot hold"),
        ("u64", "m UInt64", 'has no column "n"; add one of type UInt64'),
        ("u64", "m UInt64, n UInt64 MATERIALIZED m", "is MATERIALIZED"),
        ("u64", None, "set create: true, or make it with\nCREATE TABLE"),
    ],
)
def test_a_table_that_does_not_fit_is_refused_at_the_start(gale, loader, old, kind, column, message):
    out = {"out": {"type": "print", "from": "rows"}}
    result = gale("run", loader(old, old.table(column), {"n": kind}, [{"n": 1}], out), status=1)
    assert message in result.stderr and not result.stdout


@pytest.mark.parametrize(
    "kind, type, good, bad",
    [
        ("ip", "UInt32", "192.0.2.1", "2001:db8::1"),
        ("i64", "UInt64", 1, -1),
        ("u32", "Int32", 1, 2**31),
        ("text", "FixedString(2)", "de", "deu"),
        ("time", "DateTime", "2024-05-01T00:00:00Z", "1969-05-01T00:00:00.000000000Z"),
    ],
)
def test_a_value_that_its_column_cannot_hold_costs_only_its_row(gale, loader, old, tmp_path, kind, type, good, bad):
    table = old.table(f"n UInt64, x {type}")
    rows = [{"n": n, "x": bad if n == 1 else good} for n in range(3)]
    result = gale("run", loader(old, table, {"n": "u64", "x": kind}, rows), "--stats", tmp_path / "stats", status=1)
    assert f'left out 1 row: column "x" cannot hold {bad}' in result.stderr
    assert numbers(old, table) == [0, 2]
    store = json.loads((tmp_path / "stats").read_text())["components"]["store"]
    assert (store["counters"]["inserted"], store["counters"]["undelivered"]) == (2, 1)


def test_names_stay_names(gale, loader, server):
    name, field = f"default.{server.table()}`; '\\ x", "a`b'\\, c"
    gale("run", loader(server, name, {field: "u8"}, [{field: 7}], create=True))
    assert server.rows("SELECT name, table FROM system.columns WHERE name LIKE 'a`%'") == [[field, name[8:]]]


def test_a_first_byte_that_looks_like_sql_is_data(gale, loader, old):
    table, values = old.table("n UInt8"), sorted(b"\t\n\r \"';`/-\\")
    for value in values:
        gale("run", loader(old, table, {"n": "u8"}, [{"n": value}]))
    assert numbers(old, table) == values


def test_flows_have_their_totals_and_marks(gale, server, tmp_path):
    chosen = random.Random(1)
    packets = [(10**18 + i * 10**6, frame(src=f"10.0.{chosen.randrange(9)}.{chosen.randrange(256)}")) for i in range(9000)]
    capture = write_pcap(tmp_path / "in.pcap", [*packets, (10**18, frame())])
    table = server.table()
    flows = {"type": "aggregate", "from": "wire", "by": ["src"], "window": "1s", "compute": {"packets": "count"}}
    store = {"type": "clickhouse", "from": "flows", "url": server.url, "table": table, "create": True, "batch": "64K"}
    gale("run", gale.topology({"spouts": {"wire": {"type": "packets", "input": capture}}, "bolts": {"flows": flows, "store": store}}))
    assert server(f"SELECT sum(packets), uniqExact(window), sumIf(packets, late) FROM {table}") == "9001\t9\t1"
    assert server(f"SELECT toUnixTimestamp(min(window)) FROM {table}") == "1000000000"


def test_a_password_and_a_certificate_are_checked_at_the_start(gale, loader, old, tmp_path):
    table, trusted = old.table("n UInt64"), certificate(tmp_path)
    with Proxy(old, trusted) as proxy:

        def run(status, **options):
            return gale("run", loader(proxy, table, rows=[{"n": 1}], user="loader", **options), status=status).stderr

        assert "self-signed certificate" in run(1, password="s3cret")
        errors = run(1, password="guessed", ca_file=trusted)
        assert "Wrong password" in errors and "guessed" not in errors
        run(0, password="s3cret", ca_file=trusted)
    assert numbers(old, table) == [1]


def ask(port, question):
    with socket.create_connection(("127.0.0.1", port), timeout=1) as link:
        link.sendall(question)
        return link.makefile("rb").read()


@pytest.fixture(scope="module")
def replicated(old, tmp_path_factory):
    if not ZOOKEEPER_JAR.exists():
        pytest.skip("ZooKeeper is not installed")
    folder, port = tmp_path_factory.mktemp("replicated"), free_port()
    settings = f"dataDir={folder}/zookeeper\nclientPortAddress=127.0.0.1\nclientPort={port}\n"
    (folder / "zoo.cfg").write_text(settings + "admin.enableServer=false\nforceSync=no\npreAllocSize=1024\n")
    zookeeper = Process([*JAVA, "org.apache.zookeeper.server.ZooKeeperServerMain", folder / "zoo.cfg"], folder / "zoo")
    wait_until(lambda: b"Mode" in ask(port, b"srvr"), "ZooKeeper")
    server = Debian(folder, f"<zookeeper><node><host>127.0.0.1</host><port>{port}</port></node></zookeeper>").start()
    yield server
    server.stop()
    zookeeper.discard()


@pytest.fixture(params=["replicated", "modern"])
def recognising(request, gale, loader):
    """A server, and a table of it that recognises a repeated batch."""
    server = request.getfixturevalue(request.param)
    if request.param == "replicated":
        return server, server.table("n UInt64", f"ReplicatedMergeTree('/{server.table()}', 'a') ORDER BY n")
    table = server.table()
    gale("run", loader(server, table, rows=[], create=True))
    return server, table


def test_a_retry_is_no_duplicate_and_an_equal_batch_no_retry(gale, loader, recognising):
    server, table = recognising
    with Proxy(server) as proxy:
        proxy.faults = ["mute", 503, "mute"]
        run = gale.start("run", loader(proxy, table))
        for count in 1, 2, 3:
            loader.add([7])
            wait_until(lambda: not proxy.faults and len(numbers(server, table)) >= count)
        run.stop()
    assert numbers(server, table) == [7, 7, 7]


def test_each_row_is_there_once_however_often_the_run_is_killed(gale, loader, recognising, tmp_path):
    (server, table), chance, count = recognising, random.Random(1), 0
    command = ["run", loader(server, table, batch="8K"), "--state", tmp_path / "state", "--checkpoint", "60ms"]
    for _ in range(6):
        run = gale.start(*command)
        for _ in range(chance.randrange(5, 30)):
            loader.add(range(count, count := count + chance.randrange(500)))
            time.sleep(0.01)  # where the kill falls is left to chance
        run.stop(None, signal.SIGKILL)
    run = gale.start(*command)
    wait_until(lambda: len(set(numbers(server, table))) == count)
    run.stop()
    assert numbers(server, table) == list(range(count))


def test_rows_wait_for_a_checkpoint_but_not_beyond_a_stop(gale, loader, old, tmp_path):
    table, out = old.table("n UInt64"), {"out": {"type": "print", "from": "rows"}}
    command = ["run", loader(old, table, bolts=out), "--state", tmp_path / "state", "--checkpoint", "1h"]
    for count in 3, 6:
        loader.add(range(count - 3, count))
        run = gale.start(*command)
        wait_until(lambda: len(run.rows) == 3)
        assert numbers(old, table) == list(range(count - 3))
        assert not run.stop().errors.count("store") and numbers(old, table) == list(range(count))


def test_more_rows_than_may_wait_ask_for_checkpoints(gale, old, tmp_path):
    table = old.table("n UInt64")
    capture = write_pcap(tmp_path / "in.pcap", [(10**18 + i, frame()) for i in range(10000)])
    wire = {"type": "packets", "input": capture, "loop": 300}
    rows = {"type": "project", "from": "wire", "keep": [], "compute": {"n": "bytes"}}
    store = {"type": "clickhouse", "from": "rows", "url": old.url, "table": table, "fields": ["n"]}
    topology = gale.topology({"spouts": {"wire": wire}, "bolts": {"rows": rows, "store": store}})
    result = gale("run", topology, "--state", tmp_path / "state", "--checkpoint", "1h", "--memory", "64M")
    assert old(f"SELECT count() FROM {table}") == "3000000" and "store" not in result.stderr


def test_a_table_may_change_during_a_run(gale, loader, old):
    table = old.table("n UInt32, other UInt8")
    run = gale.start("run", loader(old, table, {"n": "u32"}))
    loader.add([1, 2])
    wait_until(lambda: numbers(old, table) == [1, 2])
    old(f"ALTER TABLE {table} MODIFY COLUMN n UInt64")
    old(f"RENAME TABLE {table} TO {table}_away")
    loader.add([3, 4])
    wait_until(lambda: "there is no table" in run.errors)
    old(f"RENAME TABLE {table}_away TO {table}")
    wait_until(lambda: numbers(old, table) == [1, 2, 3, 4])
    run.stop()


def test_other_branches_go_on_and_rows_outlast_a_kill_while_the_server_is_down(gale, loader, old, tmp_path):
    table, state = old.table("n UInt64"), ["--state", tmp_path / "state", "--checkpoint", "50ms"]
    out = {"out": {"type": "print", "from": "rows", "format": "json"}}
    with Proxy(old) as proxy:
        proxy.down = True
        loader.add(range(5000))
        run = gale.start("run", loader(proxy, table, bolts=out), *state)
        wait_until(lambda: len(run.rows) == 5000 and "trying again" in run.errors)
        assert "its rows will wait" in run.errors
        assert "left for the next run" in run.stop().errors
        run = gale.start("run", loader(proxy, table, bolts=out), *state)
        wait_until(lambda: "trying again" in run.errors)
        run.stop(None, signal.SIGKILL)

        # The saved rows are for a table and a topology that have both changed since.
        old(f"ALTER TABLE {table} MODIFY COLUMN n String")
        old(f"ALTER TABLE {table} ADD COLUMN more UInt64")
        proxy.down = False
        loader.add([5000])
        more = {"more": {"type": "project", "from": "rows", "compute": {"more": "n * 2"}}}
        run = gale.start("run", loader(proxy, table, bolts=out | more, **{"from": "more"}), *state)
        wait_until(lambda: len(numbers(old, table)) >= 5001)
        run.stop()
    assert sorted(numbers(old, table)) == list(range(5001))
    assert old(f"SELECT sum(more) FROM {table}") == "10000"


def test_totals_so_far_are_not_inserted_at_a_stop(gale, loader, old, tmp_path):
    table = old.table("n UInt64")
    bolts = {"sum": {"type": "aggregate", "from": "rows", "compute": {"n": "count"}}, "out": {"type": "print", "from": "rows"}}
    loader.add(range(3))
    run = gale.start("run", loader(old, table, bolts=bolts, **{"from": "sum"}), "--state", tmp_path / "state")
    wait_until(lambda: len(run.rows) == 3)
    assert "not sent at a stop" in run.stop().errors and numbers(old, table) == []


def test_a_run_on_files_gives_up_in_the_end(gale, loader, old):
    with Proxy(old) as proxy:
        proxy.down = True
        rows = [{"n": n} for n in range(5000)]
        result = gale("run", loader(proxy, "t", rows=rows, patience="300ms", batch="1K"), status=1)
    assert "gave up on its server" in result.stderr and "status 503" in result.stderr


def test_patience_ends_a_request_to_a_silent_server_and_other_outputs_are_finished(gale, loader):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        silent = SimpleNamespace(url=f"http://127.0.0.1:{listener.getsockname()[1]}")
        out = {"out": {"type": "print", "from": "rows"}}
        run = gale.start("run", loader(silent, "t", rows=[{"n": 1}] * 5000, bolts=out, patience="100ms", timeout="1h", batch="1K"))
        listener.accept()[0].close()  # the check at the start
        assert "5000 rows were not delivered" in run.finish(1).errors and len(run.rows) == 5000


@pytest.fixture
def job(gale, tmp_path):
    """job(name=server, ...) counts the packets of a folder into a new table of each server, with
    --state. job.add(seconds) adds a capture with ten packets in each of those seconds."""
    (tmp_path / "in").mkdir()

    def command(table, window="1s", **servers):
        counts = {"type": "aggregate", "from": "wire", "compute": {"n": "count"}} | ({"window": window} if window else {})
        store = {"type": "clickhouse", "from": "counts", "create": True, "patience": "200ms"}
        stores = {name: store | {"url": server.url, "table": table + name} for name, server in servers.items()}
        spouts = {"wire": {"type": "packets", "input": tmp_path / "in"}}
        return "run", gale.topology({"spouts": spouts, "bolts": {"counts": counts} | stores}), "--state", tmp_path / "state"

    command.add = lambda seconds: write_pcap(
        tmp_path / "in" / f"{seconds[0]}.pcap", [((10**9 + s) * 10**9 + i, frame()) for s in seconds for i in range(10)]
    )
    return command


@pytest.mark.parametrize("window, rows", [("1s", [10] * 5), (None, [50])])
def test_a_finished_job_that_is_run_again_inserts_nothing(gale, job, old, window, rows):
    table = old.table()
    job.add(range(5))
    for _ in range(3):
        errors = gale(*job(table, window, a=old)).stderr
        assert numbers(old, table + "a") == rows
    assert "nothing new" in errors
    job.add(range(5, 8))
    for _ in range(2):
        assert "the input has grown" in gale(*job(table, window, a=old), status=1).stderr
        assert numbers(old, table + "a") == rows
    gale(*job(table, window, a=old), "--forget", "a")
    assert old(f"SELECT uniqExact(window) * 10 FROM {table}a" if window else f"SELECT max(n) FROM {table}a") == "80"


@pytest.mark.parametrize("window, rows", [("1s", [10] * 5), (None, [50])])
def test_the_next_run_gives_each_server_what_it_lacks(gale, job, old, window, rows):
    table = old.table()
    job.add(range(5))
    with Proxy(old) as proxy:
        proxy.down = True
        assert "b: gave up on its server" in gale(*job(table, window, a=old, b=proxy), status=1).stderr
    gale(*job(table, window, a=old, b=old))
    assert numbers(old, table + "a") == numbers(old, table + "b") == rows


@pytest.mark.parametrize("ending", ["end of input", "stop"])
def test_a_kill_while_the_last_rows_are_inserted_repeats_none(gale, loader, recognising, tmp_path, ending):
    (server, table), out = recognising, {"out": {"type": "print", "from": "rows"}}
    rows = [{"n": n} for n in range(300)] if ending == "end of input" else loader.add(range(300))
    with Proxy(server) as proxy:
        proxy.faults = [None] + [503] * 99
        command = "run", loader(proxy, table, rows=rows, bolts=out, batch="1K"), "--state", tmp_path / "state", "--checkpoint", "1h"
        run = gale.start(*command)
        if ending == "stop":
            wait_until(lambda: len(run.rows) == 300)
            run.terminate()
        wait_until(lambda: "trying again" in run.errors)
        run.stop(None, signal.SIGKILL)
        proxy.faults = []
        run = gale.start(*command)
        wait_until(lambda: len(set(numbers(server, table))) == 300)
        run.stop() if ending == "stop" else run.finish()
    assert numbers(server, table) == list(range(300))


def test_a_row_that_breaks_a_constraint_costs_only_itself(gale, loader, modern):
    """The first constraint names later rows than the second, and -1 does not fit its column."""
    table = modern.table("n UInt64, CONSTRAINT a CHECK n NOT IN (7, 8, 199999), CONSTRAINT b CHECK n NOT IN (0, 6, 99999)")
    rows = [{"n": n} for n in range(-1, 200_000)]
    result = gale("run", loader(modern, table, {"n": "i64"}, rows, delay="1m"), status=1)
    assert "VIOLATED_CONSTRAINT" in result.stderr
    assert numbers(modern, table) == sorted(set(range(200_000)) - {0, 6, 7, 8, 99999, 199999})


def test_a_line_that_breaks_a_constraint_is_not_replayed(gale, loader, modern):
    table, out = modern.table("n UInt64, CONSTRAINT a CHECK n != 5"), {"out": {"type": "print", "from": "rows"}}
    loader.add(range(10))
    run = gale.start("run", loader(modern, table, bolts=out))
    wait_until(lambda: len(numbers(modern, table)) == 9)
    assert "left out 1 row" in run.stop(1).errors and len(run.rows) == 10


def test_a_batch_is_given_up_for_too_many_such_rows_or_for_a_view(gale, loader, modern):
    strict, loose = modern.table("n UInt64, CONSTRAINT small CHECK n < 1000"), modern.table("n UInt64")
    modern(f"CREATE MATERIALIZED VIEW {modern.table()} TO {strict} AS SELECT n FROM {loose}")
    for table, count in (strict, 1101), (loose, 1001):
        result = gale("run", loader(modern, table, rows=[{"n": n} for n in range(count)], delay="1m"), status=1)
        assert "gave up on" in result.stderr and len(numbers(modern, table)) == len(set(numbers(modern, table)))


def test_another_kind_of_server_is_not_taken_for_clickhouse(gale, loader, old):
    with Proxy(old) as proxy:
        proxy.faults = [200]
        table = old.table("n UInt64")
        result = gale("run", loader(proxy, table, rows=[{"n": 1}]))
    assert "not an answer of ClickHouse" in result.stderr and numbers(old, table) == [1]
