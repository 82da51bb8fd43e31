# SPDX-License-Identifier: BSD-3-Clause
"""The collector on a socket: time, stops, drops and restarts, and real exporters."""

import random
import shutil
import signal
import subprocess
import time

import pytest
from exporters import BASIC, Datagram, Exporter, Listening, record, sample, sflow, topology, totals
from support import frame, queued_bytes, wait_until, write_pcap

WHOLE = ("flows", "--every", "876000h")  # one window


def test_windows_close_on_a_quiet_socket(listen, sender):
    run = listen("flows", "--every", "100ms", "--lateness", "200ms")
    wait_until(lambda: f"gale: listening on {run.address}\n" in run.process.errors)
    run.send(sender, Datagram(b"junk"), sflow(sample(frame(payload=bytes(72)), 64)))
    (row,) = wait_until(lambda: run.process.rows)
    assert (row["packets"], row["bytes"], row["sampled"], "lossy" in row) == (64, 6400, True, False)
    assert run.stop().trouble() == {"unknown_version": 1}


def test_a_stop_counts_all_that_has_arrived_and_marks_what_it_cuts(listen, sender):
    run, router, now = listen("flows", "--every", "1s"), Exporter(), int(time.time())
    run.process.send_signal(signal.SIGSTOP)
    run.send(sender, *(router.flows(*[record(now - 10, now, 10)] * count, at=now) for count in (1, 35, 1400, 2)))
    run.process.send_signal(signal.SIGTERM)
    run.process.send_signal(signal.SIGCONT)
    run.process.finish()
    assert [(row["packets"], row["partial"]) for row in run.process.rows] == [(1438, True)] * 10


def test_the_sockets_drops_are_counted_and_marked(gale, tmp_path, sender):
    run = Listening(gale, tmp_path, lambda address: ("run", topology(gale, {"collect": address, "buffer": "16KiB"}, totals())))
    run.process.send_signal(signal.SIGSTOP)
    run.send(sender, *(sflow(sample(frame(), 1), sequence=n) for n in range(500)))
    run.process.send_signal(signal.SIGCONT)
    result = run.stop()
    assert result.column("packets", "lossy") == [(500 - result.counters["packets.dropped"], True)]
    assert "datagrams were dropped" in result.errors


@pytest.mark.parametrize("version", [9, 10])
def test_the_sockets_drops_are_lost_only_once(gale, tmp_path, sender, version):
    run = Listening(gale, tmp_path, lambda address: ("run", topology(gale, {"collect": address, "buffer": "16KiB"}, totals())))
    router, now = Exporter(version), int(time.time())
    datagrams = [router.flows(*[record(now, now)] * 2, at=now) for _ in range(520)]
    run.process.send_signal(signal.SIGSTOP)
    run.send(sender, *datagrams[:500])
    run.process.send_signal(signal.SIGCONT)
    wait_until(lambda: "datagrams were dropped" in run.process.errors and queued_bytes(run.port) == 0)
    for datagram in datagrams[500], datagrams[501], datagrams[505]:
        run.send(sender, datagram)
    counters = run.stop().counters
    unit, each = ("datagrams", 1) if version == 9 else ("records", 2)
    assert counters[f"dropped_{unit}"] == each * counters["packets.dropped"] > 0
    assert counters[f"lost_{unit}"] == each * 3


def test_templates_rates_and_waiting_data_outlast_a_restart(listen, sender, tmp_path):
    router, now = Exporter(), time.time()
    command = (*WHOLE, "--state", tmp_path / "state")
    run = listen(*command)
    options = router.options_template({144: 4}, {34: 4}), router.data({34: 10}, number=300)
    run.send(sender, router.message(*options, router.template(), router.data(record(now, packets=1)), at=now))
    run.send(sender, router.message(router.data(record(now, packets=20), number=257), at=now))
    assert run.stop().counters["packets"] == 10
    run = listen(*command, port=run.port)
    run.send(sender, router.message(router.data(record(now, packets=300)), at=now), router.message(router.template(BASIC, 257), at=now))
    result = run.stop()
    assert (result.counters["packets"], result.trouble()) == (3200, {})


def test_a_port_that_is_taken_is_an_error(gale, sender):
    sender.bind(("127.0.0.1", 0))
    assert "Address already in use" in gale("flows", "--collect", sender.getsockname()[1], status=1).stderr


def test_ipv4_senders_of_an_ipv6_socket_have_ipv4_addresses(gale, netns, tmp_path):
    inside = netns()
    run = gale.start(*WHOLE, "--collect", "[::]:2055", "--by", "exporter", "--allow", "127.0.0.0/8", "--allow", "::1", inside=inside)
    wait_until(lambda: ":2055" in inside.run("ss", "-uln"))
    (tmp_path / "datagram").write_bytes(Exporter().flows(record()).payload)
    for host in ("127.0.0.1", "::1"):
        inside.run("bash", "-c", f"cat {tmp_path}/datagram > /dev/udp/{host}/2055")
    assert sorted(row["exporter"] for row in run.stop().rows) == ["127.0.0.1", "::1"]


def test_ddos_fires_while_the_flood_lasts(listen, sender):
    run, now = listen("run", "ddos", "--set", "for=1s", "--set", "lateness=0s"), time.time()
    run.send(sender, Exporter().flows(record(now - 60, now, 60 * 10**6, 60 * 10**8), at=now))
    (row,) = wait_until(lambda: run.process.rows)
    assert (row["dst"], row["state"]) == ("10.0.0.2", "raised")


@pytest.fixture
def traffic(gale, tmp_path):
    """A capture of the last half minute, and its flows."""
    generator, start, packets = random.Random(1), time.time_ns() - 30 * 10**9, []
    for index in range(3000):
        n = generator.randrange(150)
        ends = [("2001:db8::1", 1024 + n), ("2001:db8::2", 443)] if n % 5 == 0 else [(f"10.0.0.{n}", 1024 + n), ("192.0.2.1", 443)]
        (src, sport), (dst, dport) = ends if generator.random() < 0.6 else ends[::-1]
        packets.append((start + index * 5 * 10**6, frame(src, dst, sport, dport, 6 if n % 2 else 17, bytes(generator.randrange(30, 1000)))))
    capture = write_pcap(tmp_path / "traffic.pcap", packets)
    return capture, flows_of(gale.rows("flows", capture))


def flows_of(rows):
    assert not any("lossy" in row for row in rows)
    return {(row["src"], row["dst"], row["proto"], row["sport"], row["dport"]): (row["packets"], row["bytes"]) for row in rows}


def only_ipv4(flows):
    return {key: counts for key, counts in flows.items() if ":" not in key[0]}


def need(program):
    return shutil.which(program) or pytest.skip(f"{program} is not installed")


@pytest.mark.parametrize("verb", ["flows", "connections"])
def test_gales_own_exports(gale, listen, traffic, verb):
    run = listen(*WHOLE)
    gale(verb, traffic[0], "--ipfix", run.address)
    result = run.stop()
    assert (flows_of(result.rows), result.trouble()) == (traffic[1], {})


@pytest.mark.parametrize("options", ["-v 5", "-v 9 -6", "-v 10 -6", "-v 10 -6 -b", "-v 10 -6 -A nano", "-v 9 -6 -s 10", "-v 10 -6 -s 10"])
def test_softflowd(listen, traffic, tmp_path, options):
    run = listen(*WHOLE)
    command = [need("softflowd"), "-d", "-r", traffic[0], "-n", run.address, "-c", "none", "-p", tmp_path / "pid", *options.split()]
    subprocess.run(command, check=True, capture_output=True, timeout=60)
    result = run.stop()
    assert result.trouble().keys() <= {"overdue_records"}
    if "-s" in options:
        assert sum(result.column("packets")) == pytest.approx(3000, abs=10) and all(result.column("sampled"))
    else:
        assert flows_of(result.rows) == (traffic[1] if "-6" in options else only_ipv4(traffic[1]))


@pytest.mark.slow
@pytest.mark.parametrize(("probe", "version", "rate"), [("nfprobe", 5, 1), ("nfprobe", 9, 1), ("nfprobe", 10, 1), ("nfprobe", 9, 4), ("nfprobe", 10, 4), ("sfprobe", 5, 1), ("sfprobe", 5, 4)])
def test_pmacct(listen, traffic, tmp_path, probe, version, rate):
    run = listen(*WHOLE)
    settings = {"pcap_savefile": traffic[0], "pcap_savefile_delay": 1, "plugins": probe, f"{probe}_receiver": run.address, "sampling_rate": rate}
    settings |= {"nfprobe_version": version, "aggregate": "src_host,dst_host,src_port,dst_port,proto"} if probe == "nfprobe" else {}
    (tmp_path / "probe.conf").write_text("".join(f"{name}: {value}\n" for name, value in settings.items()))
    subprocess.run([need("pmacctd"), "-f", tmp_path / "probe.conf"], capture_output=True, timeout=60, start_new_session=True)
    result = run.stop()
    assert result.trouble().keys() <= {"overdue_records"}
    if probe == "sfprobe" and rate == 1:  # it keeps the samples of its last datagram
        assert 2990 <= sum(result.column("packets")) <= 3000
        assert len(flows_of(result.rows).items() - traffic[1].items()) <= 10
    elif rate > 1:
        assert sum(result.column("packets")) == pytest.approx(3000, rel=0.15) and all(result.column("sampled"))
    else:
        assert flows_of(result.rows) == (only_ipv4(traffic[1]) if (probe, version) == ("nfprobe", 5) else traffic[1])
