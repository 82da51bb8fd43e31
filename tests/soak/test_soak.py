# SPDX-License-Identifier: BSD-3-Clause
"""A long, paced run that is moved, rebalanced and reloaded throughout. Memory must stay flat and
totals exact.

    GALE_SOAK_SECONDS=1200 pytest --slow -s tests/soak
"""

import collections
import itertools
import json
import os
import random
import statistics
import struct
import subprocess
import time
from pathlib import Path

import pytest
from support import json_lines, pcap_header

SECONDS = int(os.environ.get("GALE_SOAK_SECONDS", 300))
PACKETS_A_SECOND = 20_000
STEPS_A_SECOND = 4
LINES_A_STEP = 500
STEPS_A_LOG = 40
TEAMS = 50
RESIZED = ["owner", "flows", "records", "fields", "team", "sessions"]

TOPOLOGY = """
name: soak
spouts:
  wire: {{type: packets, input: "-"}}
  log: {{type: tail, files: [{folder}/events.log], positions: {folder}/positions}}
bolts:
  owner: {{type: lookup, from: wire, key: dst, file: owners.csv}}
  flows:
    type: aggregate
    from: owner
    by: [src, dst, sport, dport, owner]
    window: 1s
    compute: {{packets: count, bytes: sum(wire_bytes), sizes: distinct(bytes)}}
  windowed: {{type: aggregate, from: flows, compute: &sums {{packets: sum(packets), bytes: sum(bytes)}}}}
  windowed_out: {{type: print, from: windowed, file: {folder}/windowed.jsonl}}
  records:
    type: aggregate
    from: wire
    by: [src, dst, sport, dport]
    idle: 1s
    max_age: 3s
    compute: {{packets: count, bytes: sum(wire_bytes)}}
  recorded: {{type: aggregate, from: records, compute: *sums}}
  recorded_out: {{type: print, from: recorded, file: {folder}/recorded.jsonl}}

  fields: {{type: parse, from: log, fields: {{session: text, user: u32, amount: u64}}}}
  team: {{type: lookup, from: fields, key: user, file: teams.csv}}
  sessions:
    type: aggregate
    from: team
    by: [session, team]
    window: 1s
    compute: {{amount: sum(amount)}}
  teams: {{type: aggregate, from: sessions, by: [team], window: 2s, compute: {{amount: sum(amount)}}}}
  teams_out: {{type: print, from: teams, file: {folder}/teams.jsonl}}
"""


def replace(path, lines):
    path.with_suffix(".new").write_text("\n".join(lines) + "\n")
    path.with_suffix(".new").rename(path)


def write_tables(folder, edition):
    owners = [f"{net}.0.0.0/8,owner {net} of edition {edition}" for net in range(256)]
    replace(folder / "owners.csv", ["prefix,owner", *owners])
    replace(folder / "teams.csv", ["user,team", *(f"{user},t{user % TEAMS}" for user in range(2000))])


def write_events(log, step, chance, amounts):
    """Each session lasts one step, so keys never come back."""
    if step % STEPS_A_LOG == STEPS_A_LOG - 1:
        log.rename(log.with_name(f"{log.name}.1"))
    with log.open("a") as file:
        for _ in range(LINES_A_STEP):
            user, amount = chance.randrange(2000), chance.randrange(10**6)
            amounts[f"t{user % TEAMS}"] += amount
            session = f"{step}-{user}-" + "x" * (user % 70)
            file.write(f'{{"session": "{session}", "user": {user}, "amount": {amount}}}\n')


def take_packets(capture, totals):
    records = []
    for _ in range(PACKETS_A_SECOND // STEPS_A_SECOND):
        header = capture.read(16)
        captured, length = struct.unpack_from("<II", header, 8)
        records += header, capture.read(captured)
        totals["packets"] += 1
        totals["bytes"] += length
    return b"".join(records)


def usage(pid):
    """Resident MiB, descriptors and threads."""
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    resident = pages * os.sysconf("SC_PAGESIZE") / 2**20
    return resident, len(os.listdir(f"/proc/{pid}/fd")), len(os.listdir(f"/proc/{pid}/task"))


def rows(path):
    return json_lines(path.read_text())


@pytest.mark.slow
def test_memory_is_flat_and_totals_exact(gale, spawn, build, tmp_path, wait_until):
    chance, amounts, log = random.Random(1), collections.Counter(), tmp_path / "events.log"
    log.touch()
    write_tables(tmp_path, 0)
    packets = (SECONDS + 10) * PACKETS_A_SECOND
    traffic = spawn(build / "perf/gale-traffic", "-", "--packets", packets, "--flows", 20_000,
                    "--churn", 0.2, "--rate", PACKETS_A_SECOND, stdout=subprocess.PIPE)
    topology = gale.topology(TOPOLOGY.format(folder=tmp_path))
    cpus = sorted(os.sched_getaffinity(0))[:2]
    run = gale.start("run", topology, "--cores", ",".join(map(str, cpus)), "--stats",
                     tmp_path / "stats.json", stdin=subprocess.PIPE)
    run.feed(traffic.stdout.read(len(pcap_header())))
    wait_until(lambda: gale("stats", "soak", status=None).returncode == 0, "the topology")

    def stats():
        return json.loads(gale("stats", "soak").stdout)

    def pin(_):
        gale("pin", "soak", chance.choice(stats()["tasks"])["name"], chance.choice(cpus))

    def rebalance(_):
        gale("rebalance", "soak", f"{chance.choice(RESIZED)}={chance.randint(1, 4)}")

    def reload(step):
        write_tables(tmp_path, step)
        gale("reload", "soak")

    samples, sent, started = [], collections.Counter(), time.monotonic()
    for step, change in enumerate(itertools.cycle([pin, rebalance, reload])):
        if time.monotonic() >= started + SECONDS:
            break
        write_events(log, step, chance, amounts)
        run.feed(take_packets(traffic.stdout, sent))
        change(step)
        samples.append(usage(run.pid))
        time.sleep(max(0, started + (step + 1) / STEPS_A_SECOND - time.monotonic()))

    lines = len(samples) * LINES_A_STEP
    wait_until(lambda: stats()["components"]["fields"]["executed"] >= lines, "the last lines")
    wait_until(lambda: stats()["packets"]["received"] == sent["packets"], "the last packets")
    run.stop()
    final = json.loads((tmp_path / "stats.json").read_text())

    seen = collections.Counter()
    for row in rows(tmp_path / "teams.jsonl"):
        seen[row["team"]] += row["amount"]
    assert seen == amounts
    assert final["components"]["log"]["failed"] == 0

    # The stop cuts the last window and the open records.
    assert rows(tmp_path / "windowed.jsonl") == rows(tmp_path / "recorded.jsonl") == [{**sent, "partial": True}]

    # The statistics keep the last minute, so memory grows during the first.
    settled = samples[len(samples) * min(70, SECONDS // 2) // SECONDS:]
    fifth = len(settled) // 5
    start, middle, end = ([statistics.median(column) for column in zip(*settled[at:at + fifth])]
                          for at in (0, 2 * fifth, 4 * fifth))
    print(f"{len(samples)} changes; MiB, descriptors and threads: {start}, {middle}, {end}")
    assert end[0] <= start[0] * 1.15  # it swings by a tenth as tasks come and go
    assert end[1] <= start[1] + 2 and end[2] == start[2]
