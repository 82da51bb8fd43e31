# SPDX-License-Identifier: BSD-3-Clause
"""--http: the metrics, the JSON, and who may see results."""

import http.client
import json
import re
import signal
import socket
import subprocess

import pytest

from loads import serve, stats, trickle
from support import ROOT, free_port, wait_until

TOKEN = "0123456789abcdef-token"


def fetch(port, path, method="GET", **headers):
    connection = http.client.HTTPConnection("127.0.0.1", port)
    connection.request(method, path, headers=headers)
    response = connection.getresponse()
    return response.status, response.read().decode()


def test_metrics_are_valid_documented_and_equal_to_the_statistics(gale):
    _, port = serve(gale, trickle(gale))
    stats(gale, until=lambda found: found["tuples"] > 0)
    gale("deactivate", "test")
    stats(gale, until=lambda found: found["last_second"]["tuples"] == 0)
    text = fetch(port, "/metrics")[1]
    subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)

    executed = json.loads(fetch(port, "/stats.json")[1])["components"]["work"]["executed"]
    assert f'gale_component_executed_total{{topology="test",component="work"}} {executed}\n' in text
    manual = (ROOT / "docs/reference/metrics.md").read_text()
    assert [name for name in re.findall(r"# TYPE (\w+)", text) if name not in manual] == []


def test_it_is_read_only_and_checks_the_host(gale):
    _, port = serve(gale, trickle(gale))
    assert fetch(port, "/", Host=f"localhost:{port}")[0] == 200
    assert fetch(port, "/stats.json", Host="rebound.example")[0] == 403
    assert fetch(port, "/stats.json", method="POST")[0] in (405, 501)
    assert fetch(port, "/../meson.build")[0] == 404
    assert fetch(port, "/stats.json?%ff&&=")[0] == 200


def test_a_port_in_use_fails_the_run(gale):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = gale("run", trickle(gale), "--http", taken.getsockname()[1], status=1)
    assert "cannot serve HTTP" in result.stderr and "in use" in result.stderr


def test_top_serves_every_topology(gale):
    for name in ("alpha", "beta"):
        gale.start("run", trickle(gale, name))
        stats(gale, name)
    process = gale.start("top", "--http", port := free_port())
    text = wait_until(lambda: fetch(port, "/metrics")[1])
    assert re.findall(r'gale_uptime_seconds\{topology="(\w+)"', text) == ["alpha", "beta"]
    assert json.loads(fetch(port, "/stats.json?name=beta")[1])["name"] == "beta"
    assert fetch(port, "/stats.json?name=gamma")[0] == 404
    process.stop()


def shows_results(port, **headers):
    """Whether the request gets results. Every path must agree, and statistics are always served."""
    status, text = fetch(port, "/results.json", **headers)
    view = json.loads(fetch(port, "/view.json", **headers)[1])
    assert status in (200, 401, 403) and ("outputs" in text) == ("results" in view) == (status == 200)
    assert view["stats"]["name"] == "test" and fetch(port, "/metrics", **headers)[0] == 200
    return status == 200


def test_without_a_token_results_are_for_requests_that_began_on_this_machine(gale):
    _, port = serve(gale, trickle(gale))
    here = f"http://127.0.0.1:{port}"
    assert shows_results(port) and shows_results(port, Host=f"localhost:{port}")
    assert shows_results(port, **{"Referer": f"{here}/?name=test", "Origin": here, "Sec-Fetch-Site": "same-origin"})
    for name, value in [
        ("Host", "192.0.2.1"), ("Origin", "https://other.example"), ("Origin", "null"), ("Origin", "http://127.0.0.1:1"),
        ("Referer", "https://proxy.example/gale/"), ("Sec-Fetch-Site", "cross-site"), ("Sec-Fetch-Site", "same-site"),
        ("X-Forwarded-For", "192.0.2.1"), ("forwarded", "for=192.0.2.1"), ("X-Real-IP", "192.0.2.1"), ("Via", "1.1 proxy"),
    ]:
        assert not shows_results(port, **{name: value}), name
    for path in ("/results.json", "/view.json", "/end.json"):
        status, text = fetch(port, path, Host="rebound.example")
        assert status == 403 and "outputs" not in text


def test_a_plain_nginx_in_front_gets_statistics_but_no_results(gale, spawn, tmp_path):
    _, port = serve(gale, trickle(gale))
    front = free_port()
    folders = "".join(f"{kind}_temp_path {tmp_path};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (tmp_path / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {tmp_path}/pid; events {{}} http {{ access_log off; {folders}"
        f"server {{ listen 127.0.0.1:{front}; location / {{ proxy_pass http://127.0.0.1:{port}; }} }} }}")
    spawn("nginx", "-e", "stderr", "-c", tmp_path / "nginx.conf")
    wait_until(lambda: fetch(front, "/"))
    assert not shows_results(front)


@pytest.mark.parametrize("verb", ["run", "top"])
def test_with_a_token_only_its_bearer_gets_results(gale, monkeypatch, verb):
    monkeypatch.setenv("GALE_HTTP_TOKEN", TOKEN)
    process, port = serve(gale, trickle(gale))
    if verb == "top":
        process = gale.start("top", "--http", port := free_port())
        wait_until(lambda: "serving" in process.errors)
    for offered in ("", TOKEN[:-1], TOKEN + "x", TOKEN.upper()):
        assert not shows_results(port, Authorization=f"Bearer {offered}")
    assert not shows_results(port) and fetch(port, f"/results.json?token={TOKEN}")[0] == 401
    assert shows_results(port, Authorization=f"Bearer {TOKEN}", Via="1.1 proxy")
    assert shows_results(port, **{"Gale-Token": TOKEN, "Authorization": "Basic dXNlcjpwYXNz"})
    assert TOKEN not in process.errors + fetch(port, "/view.json", **{"Gale-Token": TOKEN})[1]


@pytest.mark.parametrize("token", ["", "too-short", "with a space in the middle"])
def test_a_weak_token_is_refused(gale, monkeypatch, token):
    monkeypatch.setenv("GALE_HTTP_TOKEN", token)
    errors = gale("run", trickle(gale), "--http", free_port(), status=1).stderr
    assert "GALE_HTTP_TOKEN must be 16 to 1024" in errors and not (token and token in errors)


def test_beyond_loopback_results_need_a_token_even_for_a_local_client(gale, netns):
    network = netns()
    process = gale.start("run", trickle(gale), "--http", "0.0.0.0:8080", inside=network)
    wait_until(lambda: "serving http://0.0.0.0:8080/ (without results" in process.errors)
    view = json.loads(network.run("curl", "--silent", "--noproxy", "*", "http://127.0.0.1:8080/view.json"))
    assert "results" not in view and "GALE_HTTP_TOKEN" in view["refusal"] and view["stats"]["state"] == "active"


def await_end(port, **headers):
    connection = http.client.HTTPConnection("127.0.0.1", port)
    connection.request("GET", "/end.json", headers=headers)
    return connection.getresponse()


def test_the_last_reply_keeps_results_and_the_cause_of_failure_private(gale):
    process, port = serve(gale, trickle(gale), "--stats", "/dev/full")
    local, proxied, gone = await_end(port), await_end(port, Via="1.1 proxy"), await_end(port)
    gone.close()
    stats(gale, until=lambda found: found["tuples"] > 0)
    process.stop(1)
    whole, public = json.load(local), json.load(proxied)
    assert "No space left" in whole["end"]["why"] and whole["stats"]["state"] == "failed"
    assert whole["results"]["outputs"][0]["rows"][-1] == {"value": whole["stats"]["tuples"] - 1}
    assert public.keys() == {"end", "stats"} and public["end"].keys() == {"state", "time"}


def test_requests_for_the_end_are_limited_and_hold_up_no_exit(gale):
    process, port = serve(gale, trickle(gale))
    waiting = [await_end(port) for _ in range(65)]
    assert [reply.status for reply in waiting] == [200] * 64 + [503]
    process.stop(how=signal.SIGINT)


@pytest.mark.slow
def test_clients_that_have_gone_free_their_places(gale):
    process, port = serve(gale, trickle(gale))
    for reply in [await_end(port) for _ in range(64)]:
        reply.close()
    last = wait_until(lambda: (reply := await_end(port)).status == 200 and reply)
    process.stop()
    assert json.load(last)["end"]["state"] == "killed"


def test_top_remembers_how_each_run_that_it_showed_has_ended(gale):
    runs = {name: gale.start("run", trickle(gale, name), *options)
            for name, options in {"failed": ["--stats", "/dev/full"], "stopped": [], "shot": []}.items()}
    gale.start("top", "--http", port := free_port())

    def view(name, **headers):
        return json.loads(fetch(port, f"/view.json?name={name}", **headers)[1])

    for name in [*runs] * 2:  # a run has read top's request for its end before it answers again
        wait_until(lambda: "stats" in view(name))
    runs["failed"].stop(1), runs["stopped"].stop(), runs["shot"].stop(None, signal.SIGKILL)
    ends = [wait_until(lambda: view(name).get("end")) for name in runs]
    assert [(end["state"], "why" in end, "abrupt" in end) for end in ends] == [
        ("failed", True, False), ("killed", False, False), ("killed", False, True)]
    proxied = view("failed", Via="1.1 proxy")
    assert "why" not in proxied["end"] and "results" not in proxied and "results" in view("failed")
