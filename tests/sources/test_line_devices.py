# SPDX-License-Identifier: BSD-3-Clause
"""The devices spout, and its coordinators."""

import socket
import ssl
import urllib.parse

import pytest

from outside import await_rows, await_statistic, chunk, column, start
from support import certificate, free_port, wait_until


def devices(*sources, **options):
    return {"type": "devices", "sources": sources} | options


def test_a_drop_within_a_line_corrupts_nothing(gale, device):
    meter = device()
    process = start(gale, devices(f"localhost:{meter.port}", max_line=10))
    with meter.accept() as link:
        link.sendall(b"\xef\xbb\xbfone\r\n\xff\n" + b"x" * 100_000 + b"\ntwo\nthr")
    meter.accept().sendall(b"four\n")
    await_rows(process, 4)
    assert column(process) == ["one", "\ufffd", "two", "four"]
    await_statistic(gale, "broken_lines", 1)
    await_statistic(gale, "too_long", 1)
    process.stop()


def test_a_device_that_is_down_is_reported_and_disturbs_no_other(gale, device):
    port, healthy = free_port(), device()
    process = start(gale, devices(f"tcp://127.0.0.1:{port}", healthy.address))
    link = healthy.accept()
    await_statistic(gale, "state", f"connected to 1 of 2; not 127.0.0.1:{port}")
    assert "Connection refused" in process.errors
    link.sendall(b"a\n")
    await_rows(process, 1)
    device(port=port).accept().sendall(b"b\n")
    await_rows(process, 2)
    assert column(process, "source") == [healthy.address, f"127.0.0.1:{port}"]


def test_a_silent_device_is_called_again_and_failed_lines_are_replayed(gale, device):
    meter = device()
    process = start(gale, devices(meter.address, silence="200ms"), through="obedient")
    first = meter.accept()
    first.sendall(b"once\na\n")
    meter.accept()
    await_rows(process, 2)
    assert sorted(column(process)) == ["a", "once"] and "silent" in process.errors


def test_deactivation_slows_a_device_and_loses_nothing(gale, device):
    meter, line = device(), b"x" * 9999 + b"\n"
    process = start(gale, devices(meter.address))
    link = meter.accept()
    gale("deactivate", "test")
    link.settimeout(0.3)
    sent = 0
    with pytest.raises(socket.timeout):
        while sent < 10**9:
            sent += link.send(line[sent % len(line) :])
    gale("activate", "test")
    await_rows(process, sent // len(line))
    assert column(process.stop()) == ["x" * 9999] * (sent // len(line))


def test_terms_are_dealt_among_the_tasks(gale, device):
    server, terms = device(), ["a b", "c&d", "é", "f", "g"]
    url = f"http://me:secret@{server.address}/stream?v=1"
    process = start(gale, devices(url, track=terms, parallelism=2, headers={"X-Key": "k"}))
    links, hands = [], []
    for _ in range(2):
        link, head = server.accept_http()
        assert "Authorization: Basic bWU6c2VjcmV0" in head and "X-Key: k" in head
        query = urllib.parse.parse_qs(head.split()[1].partition("?")[2])
        assert query["v"] == ["1"]
        hands.append(query["track"][0].split(","))
        links.append(link)
    assert sorted(hands) == [terms[0::2], terms[1::2]]
    links[0].sendall(chunk(b'{"a"') + chunk(b":1}\r\n\r\nhalf"))
    links[0].close()
    server.accept_http(b"HTTP/1.1 503 Busy\r\nContent-Length: 5\r\n\r\nbusy\n")
    server.accept_http(b"HTTP/1.0 200 OK\r\n\r\nplain\ncut")[0].close()
    server.accept_http()[0].sendall(chunk(b"whole") + chunk(b""))
    await_rows(process, 3)
    assert column(process) == ['{"a":1}', "plain", "whole"]
    assert set(column(process, "source")) == {f"http://{server.address}/stream"}
    assert "secret" not in process.stop().errors


def test_https_checks_the_certificate(gale, device, tmp_path):
    cert = certificate(tmp_path)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(cert)
    stranger = device(tls=context)
    process = start(gale, devices(f"https://{stranger.address}/"))
    with pytest.raises(OSError):
        stranger.accept()
    wait_until(lambda: "self-signed" in process.errors)
    process.stop()
    server = device(tls=context)
    process = start(gale, devices(f"https://{server.address}/", ca_file=cert))
    link, _ = server.accept_http()
    link.sendall(chunk(b"secure\n"))
    await_rows(process, 1)
    assert column(process.stop()) == ["secure"]


@pytest.mark.parametrize("keeper", ["file", "set"])
def test_a_coordinator_changes_only_what_changed(gale, device, request, tmp_path, keeper):
    meters, path = [device() for _ in range(4)], tmp_path / "roster"
    redis = request.getfixturevalue("redis") if keeper == "set" else None

    def keep(*indexes):
        entries = [meters[index].address for index in indexes] + ["no address"]
        if redis:
            redis("SADD", "draft", *entries)
            redis("RENAME", "draft", "meters")
        else:
            path.write_text("\ufeff# meters\r\n\r\n" + " \r\n".join(entries))

    keep(0, 1, 2)
    options = {"coordinator_set": "meters", "redis": redis.address} if redis else {"coordinator_file": path}
    process = start(gale, {"type": "devices", "parallelism": 2} | options)
    links = [meter.accept() for meter in meters[:3]]
    keep(3, 2, 1)
    assert links[0].recv(1) == b""
    links.append(meters[3].accept())
    redis.crash() if redis else path.unlink()
    await_statistic(gale, "last_error", lambda text: "Redis" in text or "last list stands" in text)
    for link in links[1:]:
        link.sendall(b"alive\n")
    await_rows(process, 3)
    assert all(meter.untouched for meter in meters)
    assert "left out the source no address" in process.stop().errors


@pytest.mark.parametrize(
    "spout, message",
    [
        (devices("127.0.0.1:1", parallelism=2), "would have no source"),
        (devices("127.0.0.1"), "the port is missing"),
        (devices("127.0.0.1:1", track=["a"]), "only an HTTP source"),
        (devices("http://127.0.0.1:1/", headers={"A": "b\r\nC: d"}), "not one line"),
        ({"type": "devices"}, "give one of sources"),
    ],
)
def test_bad_options_are_refused(gale, spout, message):
    assert message in start(gale, spout).finish(2).errors


def test_with_terms_every_task_gets_each_coordinated_source(gale, device, tmp_path):
    server = device()
    (tmp_path / "roster").write_text(f"http://{server.address}/")
    spout = {"type": "devices", "coordinator_file": tmp_path / "roster", "track": ["a", "b"]}
    start(gale, spout | {"parallelism": 2})
    served = [server.accept_http() for _ in range(2)]
    assert sorted(head.split()[1] for _, head in served) == ["/?track=a", "/?track=b"]


def test_a_urls_path_stays_secret(gale, device):
    server = device()
    process = start(gale, devices(f"http://{server.address}/SECRET/stream"))
    server.accept_http(b"HTTP/1.1 503 Busy\r\nContent-Length: 0\r\n\r\n")
    wait_until(lambda: f"{server.address}: it answered" in process.errors)
    wait_until(lambda: f"not {server.address}" in gale("stats", "test").stdout)
    assert "SECRET" not in gale("stats", "test").stdout + process.stop().errors
