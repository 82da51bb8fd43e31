# SPDX-License-Identifier: BSD-3-Clause
"""prometheus, read by promtool and by Prometheus itself."""

import http.client
import json
import socket
import subprocess

import pytest
from chains import chain, lines, parse
from support import free_port, wait_for_port, wait_until

FIELDS = {"customer": "text", "bytes": "u64", "load": "double"}
METRICS = {
    "type": "prometheus",
    "labels": ["customer"],
    "counters": {"traffic_bytes": "bytes", "traffic_rows_total": "count"},
    "gauges": {"traffic_load": "load"},
    "help": {"traffic_bytes": "Bytes, with a \\ and\na second line."},
}


def get(port, path="/metrics", **headers):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    connection.request("GET", path, headers=headers)
    response = connection.getresponse()
    return response.status, response.read().decode()


class Exporter:
    def __init__(self, gale, **options):
        self.port = free_port()
        topology = chain(gale, lines(), parse(FIELDS), METRICS | {"listen": self.port} | options)
        self.process = gale.start("run", topology, stdin=subprocess.PIPE)
        wait_for_port(self.port)

    def add(self, customer, size, load=0.5):
        self.process.feed(json.dumps({"customer": customer, "bytes": size, "load": load}) + "\n")

    def samples(self):
        page = get(self.port)[1].splitlines()
        return dict(line.rsplit(" ", 1) for line in page if not line.startswith("#"))

    def wait_for(self, series, value):
        wait_until(lambda: self.samples().get(series) == value, f"{series} {value}")


def test_prometheus_scrapes_and_promtool_accepts(gale, spawn, tmp_path):
    exporter, odd = Exporter(gale), 'a"}\\\n# é'
    exporter.add(odd, 5, 0.75)
    exporter.add(odd, 7, 0.25)
    for broken in (b"\xfe", b"\xff"):
        exporter.process.feed(b'{"customer": "%s", "bytes": 1, "load": 1}\n' % broken)
    exporter.wait_for('traffic_bytes_total{customer="\ufffd"}', "2")
    subprocess.run(["promtool", "check", "metrics"], input=get(exporter.port)[1].encode(), check=True)

    job = {"job_name": "gale", "static_configs": [{"targets": [f"localhost:{exporter.port}"]}]}
    settings = {"global": {"scrape_interval": "200ms"}, "scrape_configs": [job]}
    (tmp_path / "prometheus.yml").write_text(json.dumps(settings))
    port = free_port()
    spawn(
        "prometheus",
        f"--config.file={tmp_path / 'prometheus.yml'}",
        f"--storage.tsdb.path={tmp_path / 'data'}",
        f"--web.listen-address=127.0.0.1:{port}",
    )

    def query(name):
        status, body = get(port, f"/api/v1/query?query={name}")
        results = json.loads(body)["data"]["result"] if status == 200 else []
        return {result["metric"]["customer"]: result["value"][1] for result in results}

    assert wait_until(lambda: query("traffic_bytes_total")) == {odd: "12", "\ufffd": "2"}
    assert query("traffic_rows_total")[odd] == "2"
    assert query("traffic_load")[odd] == "0.25"
    exporter.process.stop()


def test_series_beyond_the_cap_keep_the_total(gale):
    exporter = Exporter(gale, max_series=600)
    for i in range(1000):
        exporter.add(f"c{i}", 3)
    exporter.add("c0", 2**60)
    exporter.wait_for('traffic_bytes_total{customer="c0"}', str(2**60 + 3))
    samples = exporter.samples()
    assert samples['traffic_bytes_total{overflow="true"}'] == "1200"
    assert len(samples) == 3 * 600 + 2


def test_silent_series_expire(gale):
    exporter = Exporter(gale, expire="300ms", max_series=1)
    wait_until(lambda: exporter.add("old", 1) or exporter.samples())
    wait_until(lambda: not exporter.samples())
    wait_until(lambda: exporter.add("new", 1) or 'traffic_load{customer="new"}' in exporter.samples())


def test_a_stop_ends_the_wait_for_a_scrape(gale):
    process = Exporter(gale).process
    process.stdin.close()
    wait_until(lambda: "waiting for a scrape" in process.errors)
    process.stop()


@pytest.mark.parametrize("options", [{}, {"linger": "1h"}])
def test_the_end_of_input_waits_for_one_last_scrape(gale, options):
    exporter = Exporter(gale, **options)
    exporter.add("a", 9)
    exporter.process.stdin.close()
    last = {}

    def scraped_to_the_end():
        if exporter.process.poll() is None:
            last.update(exporter.samples())
        return exporter.process.poll() is not None

    wait_until(scraped_to_the_end)
    assert last['traffic_bytes_total{customer="a"}'] == "9"
    exporter.process.finish()


def test_other_paths_and_hosts_are_refused(gale):
    exporter = Exporter(gale)
    assert get(exporter.port, "/")[0] == 404
    assert get(exporter.port, Host="rebound.example")[0] == 403


def test_a_taken_port_is_named(gale):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = gale("run", chain(gale, lines(), parse(FIELDS), METRICS | {"listen": port}), status=1)
    assert f"127.0.0.1:{port}: Address already in use" in result.stderr


@pytest.mark.parametrize(
    "options, message",
    [
        ({"gauges": {"a-b": "load"}}, 'the name "a-b"'),
        ({"gauges": {"a": "customer"}}, "expected a number"),
        ({"gauges": {"traffic_bytes_total": "load"}}, "two metrics"),
        ({"listen": "localhost"}, "the port is missing"),
    ],
)
def test_bad_options(gale, options, message):
    topology = chain(gale, lines(), parse(FIELDS), METRICS | {"listen": 9100} | options)
    assert message in gale("check", topology, status=2).stderr


class Windows(Exporter):
    """Counts lines by customer in windows of their own time."""

    def __init__(self, gale, window, *more):
        self.port = free_port()
        totals = {"type": "aggregate", "by": ["customer"], "window": window}
        metrics = {"type": "prometheus", "listen": self.port, "labels": ["customer"],
                   "gauges": {"lines": "count"}, "counters": {"lines": "count"}}
        fields = parse({"customer": "text", "time": "time"}, time="time")
        self.process = gale.start("run", chain(gale, lines(), fields, totals, *more, metrics), stdin=subprocess.PIPE)
        wait_for_port(self.port)

    def add(self, customer, *seconds):
        self.process.feed("".join(json.dumps({"customer": customer, "time": 1_700_000_040 + at}) + "\n" for at in seconds))

    def gauges(self):
        return {name.split('"')[1]: value for name, value in self.samples().items() if name.startswith("lines{")}


@pytest.mark.parametrize("more", [[], [{"type": "project", "keep": ["customer", "count"]}]], ids=["plain", "no-window"])
def test_a_gauge_goes_with_the_first_window_that_lacks_it(gale, more):
    exporter = Windows(gale, "20s", *more)
    exporter.add("a", 0, 1, 2)
    exporter.add("b", 3, 25, 26)
    wait_until(lambda: exporter.gauges() == {"a": "3", "b": "1"})
    exporter.add("b", 2, 45, 46)  # the first is late
    wait_until(lambda: exporter.gauges() == {"b": "2"}, timeout=20)
    assert exporter.samples()['lines_total{customer="a"}'] == "3"


def test_a_gauge_goes_when_the_input_is_silent(gale):
    exporter = Windows(gale, "1s")
    exporter.add("a", 0, 0, 5, 5)
    exporter.wait_for('lines_total{customer="a"}', "2")
    wait_until(lambda: exporter.gauges() == {})


def test_gauges_go_on_after_a_step_back(gale):
    exporter = Windows(gale, "1m")
    exporter.add("a", 6000, 6001, 6065, 6066)
    wait_until(lambda: exporter.gauges() == {"a": "2"})
    exporter.add("a", 0, 1, 2, 3, 4, 30, 31, 32, 65, 66)
    wait_until(lambda: int(exporter.gauges().get("a", 0)) >= 6)


def test_the_last_page_has_the_gauges_of_the_last_window(gale):
    exporter = Windows(gale, "1m")
    exporter.add("a", 0, 50)
    exporter.add("b", 60, 61, 62)
    exporter.process.stdin.close()
    wait_until(lambda: "waiting for a scrape" in exporter.process.errors)
    assert exporter.gauges() == {"b": "3"}
