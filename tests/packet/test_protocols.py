# SPDX-License-Identifier: BSD-3-Clause
"""Names, and the logs dns, tls and http, from connections that are made to order."""

import csv
import hashlib
import io
import itertools
import json
import random

import pytest

from crafted import A, B, START, on_lcores, stamp
from dialogues import (CLIENT, SERVER, STEP, Dialogue, client_hello, crypto_frame, dns, dns_name, numbers, quic_initial,
                       records, server_hello, shuffled_pieces, sized, write_dialogues)

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhi"


@pytest.fixture
def inspect(gale, tmp_path):
    """inspect(dialogues, log, *fields) gives those fields of each row, by client port and time."""

    def run(dialogues, log, *fields, snap=None, options=on_lcores(2)):
        capture = write_dialogues(tmp_path / "in.pcap", dialogues, snap)
        rows = gale.rows("connections", capture, "--log", log, *options)
        rows.sort(key=lambda row: (row["sport"], row.get("time")))
        return [tuple(row.get(field) for field in fields) for row in rows] if fields else rows

    return run


def get(path, method=b"GET", headers=b""):
    return b"%s %s HTTP/1.1\r\nhOsT: web.example:8080 \r\n%s\r\n" % (method, path, headers)


def test_services_are_known_by_content(inspect):
    hello = client_hello(b"tls.example")
    dialogues = [
        Dialogue(40001, 53).connect().send(CLIENT, records(hello)),
        Dialogue(40002, 443).connect().send(CLIENT, get(b"/")),
        Dialogue(40003, 80).connect().send(CLIENT, sized(2, dns(1, b"Tcp.Example"))),
        Dialogue(40004, 443).datagram(CLIENT, dns(1, b"udp.example")),
        Dialogue(40005, 53).datagram(CLIENT, quic_initial(crypto_frame(hello, 0, 999))),
        Dialogue(40006).connect().send(SERVER, b"SSH-2.0-x\r\n"),
        Dialogue(40007, 25).connect().send(SERVER, b"220 hi\r\n").send(CLIENT, b"STARTTLS\r\n").send(SERVER, b"2")
        .send(CLIENT, records(hello)),
        Dialogue(40008).connect().send(CLIENT, numbers(0, 8, 1234, 5679)).send(SERVER, b"S").send(CLIENT, records(hello)),
        Dialogue(40009).connect().send(CLIENT, b"GET http://me@proxied.example:81/ HTTP/1.0\r\n\r\n"),
        Dialogue(40010).connect().send(CLIENT, records(client_hello(b""))),
        Dialogue(40011, 80).connect().send(CLIENT, b"OPTIONS rtsp://camera RTSP/1.0\r\nHost: no\r\n\r\n"),
        Dialogue(40012, 53).datagram(CLIENT, bytes(160)),
    ]
    assert inspect(dialogues, "connections", "service", "name") == [
        ("tls", "tls.example"), ("http", "web.example"), ("dns", "tcp.example"), ("dns", "udp.example"),
        ("quic", "tls.example"), ("ssh", ""), ("tls", "tls.example"), ("tls", "tls.example"),
        ("http", "proxied.example"), ("tls", ""), ("", ""), ("", "")]


def test_random_payload_has_no_service(inspect):
    rng = random.Random(1)
    dialogues = [Dialogue(30000 + n).datagram(CLIENT, rng.randbytes(rng.randrange(1, 99))) for n in range(3000)]
    dialogues += [Dialogue(40000 + n).connect().send(CLIENT, rng.randbytes(90), 30) for n in range(1000)]
    assert set(inspect(dialogues, "connections", "service", "name")) == {("", "")}


def test_inspection_ends_after_a_few_payloads(inspect):
    dialogues = [Dialogue(40000 + n).connect().send(CLIENT, chatter, 1).send(CLIENT, records(client_hello(b"late")))
                 for n, chatter in enumerate([b"text" * 50, bytes(200), b"\x16" * 200, b"A" * 500])]
    assert inspect(dialogues, "connections", "service") == [("",)] * 4


def test_a_dns_row(inspect):
    answers = [(5, b"\3cdn\xc0\x0c"), (1, bytes([192, 0, 2, 1])), (28, bytes(15) + b"\1"), (16, b"\2a=\1b"),
               (15, numbers(10) + dns_name(b"mx.example")), (46, bytes(30)), (999, b""), (1, b"bad"), (5, b"\xff\xff")]
    dialogue = Dialogue().datagram(CLIENT, dns(7, b"WwW.example", 255)).datagram(SERVER, dns(7, b"WwW.example", 255, 0, answers))
    assert inspect([dialogue], "dns") == [{
        "time": stamp(START), "src": A, "dst": B, "proto": 17, "sport": 40000, "dport": 7777, "id": 7,
        "question": "www.example", "type": "ANY", "code": "NOERROR", "answered": True, "delay": STEP,
        "answers": "cdn.www.example,192.0.2.1,::1,a=b,mx.example,RRSIG,TYPE999,A,CNAME"}]


def test_dns_answers_find_their_questions(inspect):
    dialogue = Dialogue()
    for ident, name, kind in (1, b"a", 1), (1, b"a", 28), (2, b"lost", 1), (3, b"", 2):
        dialogue.datagram(CLIENT, dns(ident, name, kind))
    dialogue.datagram(SERVER, numbers(3, 0x8005, 0, 0, 0, 0)).datagram(SERVER, dns(1, b"a", 28, 3))
    dialogue.datagram(SERVER, dns(1, b"a", 1, 0)).datagram(SERVER, dns(2, b"unasked", 1, 2))
    assert inspect([dialogue], "dns", "src", "question", "type", "code", "delay") == [
        (A, "a", "A", "NOERROR", 6 * STEP), (A, "a", "AAAA", "NXDOMAIN", 4 * STEP), (A, "lost", "A", "", 0),
        (A, ".", "NS", "REFUSED", STEP), (A, "unasked", "A", "SERVFAIL", 0)]


def test_dns_in_ip_fragments(inspect):
    answers = [(1, bytes([10, 9, 8, n])) for n in range(200)]
    whole, reordered, lossy = (Dialogue(port).datagram(CLIENT, dns(1, b"big")).datagram(SERVER, dns(1, b"big", 1, 0, answers), 800)
                               for port in (40001, 40002, 40003))
    reordered.frames[2:] = reordered.frames[:1:-1] + reordered.frames[2:3]
    del lossy.frames[2]
    listed = [f"10.9.8.{n}" for n in range(200)]
    assert inspect([whole, reordered, lossy], "dns", "answers", "partial") == [(",".join(listed), None)] * 2 + [(",".join(listed[:48]), True)]


@pytest.mark.parametrize("options", [on_lcores(1), on_lcores(3), ("--filter", "port 7777", "--dedupe", *on_lcores(2))])
def test_dns_fragments_in_any_order(inspect, options):
    answer, dialogues = dns(1, b"big", 1, 0, [(1, bytes([10, 9, 8, n])) for n in range(50)]), []
    for port, order in enumerate(itertools.permutations(range(1, 5)), 40000):
        dialogues.append(Dialogue(port).datagram(CLIENT, dns(1, b"big")).datagram(SERVER, answer, 240))
        dialogues[-1].frames[1:] = [dialogues[-1].frames[index] for index in order]
    assert inspect(dialogues, "dns", "answers", "delay", options=options) == [(",".join(f"10.9.8.{n}" for n in range(50)), 4 * STEP)] * 24


def test_a_request_that_could_not_wait_is_partial(inspect):
    dialogue = Dialogue()
    for ident in range(514):
        dialogue.datagram(CLIENT, dns(ident, b"a"))
    assert inspect([dialogue], "dns", "answered", "partial") == [(False, True)] * 2 + [(False, None)] * 512


def test_dns_over_tcp_in_any_pieces(inspect):
    rng, names = random.Random(2), [b"n%d.example" % n for n in range(20)]
    asked = b"".join(sized(2, dns(n, name)) for n, name in enumerate(names))
    answered = b"".join(sized(2, dns(n, names[n], 1, 0, [(1, bytes([1, 1, 1, n]))])) for n in reversed(range(20)))
    dialogues = [Dialogue(40000 + n).connect().send(CLIENT, asked, pieces=shuffled_pieces(rng, len(asked)))
                 .send(SERVER, answered, pieces=shuffled_pieces(rng, len(answered))) for n in range(50)]
    assert sorted(inspect(dialogues, "dns", "sport", "question", "answers")) == sorted(
        (40000 + port, name.decode(), f"1.1.1.{n}") for port in range(50) for n, name in enumerate(names))
    assert set(inspect(dialogues, "connections", "name")) == {("n0.example",)}


def short_hash(text):
    return hashlib.sha256(text.encode()).hexdigest()[:12]


JA3 = hashlib.md5(b"771,4866-4865,21-10-11-43-13-16-0,29-23,0").hexdigest()
JA4 = f"13d0207h2_{short_hash('1301,1302')}_{short_hash('000a,000b,000d,0015,002b_0403,0804')}"


def test_a_tls_row(inspect):
    dialogue = Dialogue().connect().send(CLIENT, records(client_hello(b"a.example"))).send(SERVER, records(server_hello(0x0303)))
    assert inspect([dialogue], "tls") == [{
        "time": stamp(START + 3 * STEP), "src": A, "dst": B, "proto": 6, "sport": 40000, "dport": 7777, "name": "a.example",
        "alpn": "h2,http/1.1", "version": "TLSv12", "ja3": JA3, "ja4": "t" + JA4, "answered": True, "delay": STEP}]


def test_ja4_of_sparse_hellos(inspect):
    hellos = client_hello(b"", alpn=(), algorithms_offered=()), client_hello(b"a", alpn=(b"\xab\xcd",))
    ciphers = short_hash("1301,1302")
    assert inspect([Dialogue(40000 + n).connect().send(CLIENT, records(hello)) for n, hello in enumerate(hellos)], "tls", "ja4") == [
        (f"t13i020400_{ciphers}_{short_hash('000a,000b,0015,002b')}",), ("t" + JA4.replace("h2_", "ad_"),)]


def test_hellos_in_any_pieces(inspect):
    rng, dialogues = random.Random(3), []
    for n in range(200):
        hello = records(client_hello(b"n%d" % n, padding=rng.choice([0, 1400, 5000])), rng.choice([1, 3, 100, 16384]))
        reply = records(server_hello(), rng.choice([2, 16384]))
        dialogue = Dialogue(40000 + n).connect()
        dialogue.send(CLIENT, hello, pieces=shuffled_pieces(rng, len(hello)))
        dialogues.append(dialogue.send(SERVER, reply, pieces=shuffled_pieces(rng, len(reply))))
    dialogues.append(Dialogue(40200).connect().send(CLIENT, records(client_hello(b"n200", padding=900)), 1).send(SERVER, reply, 1))
    assert inspect(dialogues, "connections", "name") == [(f"n{n}",) for n in range(201)]
    assert inspect(dialogues, "tls", "name", "ja3", "version", "answered") == [(f"n{n}", JA3, "TLSv13", True) for n in range(201)]


def test_tls_with_parts_missing(inspect):
    hello, reply = records(client_hello(b"a", padding=2000)), records(server_hello())
    client_only, server_only, lossy, no_syn, skewed = (
        Dialogue(40000 + n).connect().send(CLIENT, hello).send(SERVER, reply) for n in range(5))
    del client_only.frames[5], server_only.frames[3:5], lossy.frames[4], no_syn.frames[:3]
    skewed.frames[3:] = skewed.frames[5:] + skewed.frames[3:5]
    refused = Dialogue(40005).connect().send(CLIENT, hello).send(SERVER, b"\x15\3\3\0\2\2\x28")
    assert inspect([client_only, server_only, lossy, no_syn, skewed, refused], "tls", "src", "name", "ja3", "version", "answered") == [
        (A, "a", JA3, "TLSv13", False), (A, "", "", "TLSv13", True), (A, "", "", "TLSv13", True),
        (A, "a", JA3, "TLSv13", True), (A, "a", JA3, "TLSv13", True), (A, "a", JA3, "TLSv13", False)]


@pytest.mark.parametrize("version", [1, 2])
def test_quic_frames_in_any_order(inspect, version):
    rng, dialogues = random.Random(4), []
    for n in range(60):
        hello, dialogue = client_hello(b"n%d" % n, padding=2500), Dialogue(40000 + n)
        frames = [bytes(rng.randrange(20)) + b"\1" + crypto_frame(hello, *piece) for piece in shuffled_pieces(rng, len(hello))]
        # The last packet goes to the id that the server chose, and acknowledges one of its packets.
        first, second = (quic_initial(b"".join(frames[part::3]), part, version) for part in (0, 1))
        last = quic_initial(b"\3\1\0\1\0\0\0\0\0\0" + b"".join(frames[2::3]), 2, version, destination=b"other")
        for datagram in [first + second, last] if n % 2 else [second, second, first, last]:
            dialogue.datagram(CLIENT, datagram)
        dialogues.append(dialogue.datagram(SERVER, quic_initial(b"", 0, version, b"not the client's")))
    assert inspect(dialogues, "connections", "service", "name") == [("quic", f"n{n}") for n in range(60)]
    assert inspect(dialogues, "tls", "name", "ja4", "proto", "answered") == [(f"n{n}", "q" + JA4, 17, True) for n in range(60)]


def test_quic_after_a_retry_and_with_a_wrong_tag(inspect):
    hello = client_hello(b"again", padding=1500)
    retried = Dialogue().datagram(CLIENT, quic_initial(crypto_frame(hello, 0, 1000)))
    retried.datagram(SERVER, b"\xf0\0\0\0\1\0" + sized(1, b"second") + bytes(30))
    for number, start in enumerate((1000, 0), 2):
        retried.datagram(CLIENT, quic_initial(crypto_frame(hello, start, start + 1000), number, key_id=b"second", token=b"t"))
    forged = bytearray(quic_initial(crypto_frame(client_hello(b"forged"), 0, 999)))
    forged[-1] ^= 1
    assert inspect([retried, Dialogue(40001).datagram(CLIENT, bytes(forged))], "connections", "service", "name") == [
        ("quic", "again"), ("quic", "")]
    assert inspect([retried], "tls", "name", "answered") == [("again", False)]


def test_an_http_row(inspect):
    dialogue = Dialogue().connect().send(CLIENT, get(b"/a?b", headers=b"User-Agent: test\r\n")).send(SERVER, OK)
    assert inspect([dialogue], "http") == [{
        "time": stamp(START + 3 * STEP), "src": A, "dst": B, "proto": 6, "sport": 40000, "dport": 7777, "method": "GET",
        "host": "web.example:8080", "path": "/a?b", "user_agent": "test", "status": 200, "answered": True, "delay": STEP}]


def test_names_are_in_lower_case(inspect, gale, tmp_path):
    dialogue = Dialogue().connect().send(CLIENT, b"GET / HTTP/1.1\r\nHost: Web.EXAMPLE\r\n\r\n").send(SERVER, OK)
    assert inspect([dialogue], "http", "host") == [("Web.EXAMPLE",)]
    for log in [], ["--log", "http"]:
        assert [row["name"] for row in gale.rows("connections", tmp_path / "in.pcap", "--by", "name", *log)] == ["web.example"]


def chunked(*chunks):
    return b"".join(b"%X;x=y\r\n%s\r\n" % (len(chunk), chunk) for chunk in chunks) + b"0\r\nTrailer: 1\r\n\r\n"


# The bodies look like messages, so a parser that loses its place gives extra rows.
DECOY = get(b"/decoy") + OK
EXCHANGES = [
    (get(b"/0", b"HEAD"), b"HTTP/1.1 200 OK\r\nContent-Length: 999\r\n\r\n", 200),
    (get(b"/1", b"POST", b"Content-Length: %d\r\n" % len(DECOY)) + DECOY + b"\r\n",
     b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Hints\r\n\r\nHTTP/1.1 201 Made\nContent-Length: 0\n\n", 201),
    (get(b"/2", b"PUT", b"Transfer-Encoding: chunked\r\n") + chunked(DECOY, DECOY), b"HTTP/1.1 204\r\n\r\n", 204),
    (get(b"/3"), b"HTTP/1.1 404 No\r\nContent-Length: 1\r\nTransfer-Encoding: gzip, Chunked\r\n\r\n" + chunked(OK * 99, OK), 404),
    (get(b"/4"), b"HTTP/1.1 304 Same\r\nContent-Length: 50\r\n\r\n", 304),
    (get(b"/5"), b"HTTP/1.1 500 Bad\r\ncontent-length: %d\r\n\r\n" % (len(OK) * 300) + OK * 300, 500),
    (get(b"/6"), b"HTTP/1.0 202 Until the end\r\n\r\n" + OK, 202),
]


def test_http_in_any_pieces(inspect):
    rng, dialogues = random.Random(5), []
    pipelined = [tuple(b"".join(exchange[side] for exchange in EXCHANGES) for side in (CLIENT, SERVER))]
    for n in range(100):
        dialogue = Dialogue(40000 + n).connect()
        for exchange in pipelined if n % 2 else EXCHANGES:
            for side in CLIENT, SERVER:
                dialogue.send(side, exchange[side], pieces=shuffled_pieces(rng, len(exchange[side])))
        dialogues.append(dialogue)
    assert sorted(inspect(dialogues, "http", "sport", "path", "status")) == [
        (40000 + port, f"/{n}", status) for port in range(100) for n, (_, _, status) in enumerate(EXCHANGES)]
    assert set(inspect(dialogues, "connections", "service", "name")) == {("http", "web.example")}


def three_exchanges(port):
    """Each is a request and a response of three segments, after the handshake's three frames."""
    dialogue = Dialogue(port).connect()
    for n in range(3):
        dialogue.send(CLIENT, get(b"/%d" % n)).send(SERVER, b"HTTP/1.1 20%d OK\r\nContent-Length: 3000\r\n\r\n" % n + bytes(3000))
    return dialogue


@pytest.mark.parametrize("lost, expected", [
    ({5, 6, 9}, [("/0", 200), ("/1", 201), ("/2", 202)]),
    ({4}, [("/0", 0), ("/1", 201), ("/2", 202)]),
    ({8, 9, 10}, [("/0", 200), ("/1", 0), ("/2", 202)]),
    ({7}, [("/0", 200), ("", 201), ("/2", 202)]),
    ({0, 1, 2, 3, 4}, [("/1", 201), ("/2", 202)]),
    ({0, 2, 3, 7, 11}, [("", 200), ("", 201), ("", 202)]),
    ({1, 4, 5, 6, 8, 9, 10, 12, 13, 14}, [("/0", 0), ("/1", 0), ("/2", 0)]),
], ids=["bodies", "first head", "a response", "a request", "the start", "the client", "the server"])
def test_http_with_frames_missing(inspect, lost, expected):
    dialogue = three_exchanges(40000)
    dialogue.frames = [frame for n, frame in enumerate(dialogue.frames) if n not in lost]
    assert inspect([dialogue], "http", "src", "path", "status") == [(A, *row) for row in expected]


def test_an_endless_head_is_given_up(inspect):
    head = b"GET /endless HTTP/1.1\r\nCookie: "
    dialogues = [Dialogue(40000 + n).connect().send(CLIENT, head + b"x" * size, segment).send(CLIENT, get(b"/next"))
                 for n, (size, segment) in enumerate([(200000, 1400), (4000, 1)])]
    assert inspect(dialogues, "http", "path") == [("/endless",), ("/next",)] * 2


def test_a_tunnel_ends_http(inspect):
    dialogues = [Dialogue(40000 + n).connect().send(CLIENT, request).send(SERVER, response).send(CLIENT, DECOY).send(SERVER, OK)
                 for n, (request, response) in enumerate([
                     (b"CONNECT far.example:443 HTTP/1.1\r\n\r\n", b"HTTP/1.1 200 OK\r\n\r\n"),
                     (get(b"/socket"), b"HTTP/1.1 101 Switching\r\n\r\n")])]
    assert inspect(dialogues, "http", "host", "status") == [("far.example:443", 200), ("web.example:8080", 101)]


def test_a_short_snap_length_leaves_what_was_captured(inspect):
    early_name = client_hello(b"early")
    early_name = early_name[:1] + sized(3, early_name[4:49] + sized(2, early_name[-14:] + numbers(21) + sized(2, bytes(900))))
    dialogues = [three_exchanges(40000), Dialogue(40001).connect().send(CLIENT, records(early_name)),
                 Dialogue(40002).datagram(CLIENT, quic_initial(crypto_frame(early_name, 0, 1100))),
                 Dialogue(40003).datagram(SERVER, dns(1, b"long", 1, 0, [(1, bytes(4))] * 40))]
    assert inspect(dialogues[:3], "connections", "name", snap=140) == [("web.example",), ("early",), ("early",)]
    assert inspect(dialogues, "tls", "name", "ja4", snap=140) == [("early", "")] * 2
    assert inspect(dialogues, "dns", "question", "answers", snap=140) == [("long", ",".join(["0.0.0.0"] * 4))]
    assert inspect(dialogues, "http", "path", "status", snap=74) == [("/0", 200), ("/1", 201), ("/2", 202)]
    assert set(inspect(dialogues, "connections", "name", snap=54)) == {("",)}


HOSTILE = b'=cmd|"x",\x1b[2m\xff\n'


def test_names_stay_text(gale, tmp_path):
    capture = write_dialogues(tmp_path / "in.pcap", [Dialogue().connect().send(CLIENT, records(client_hello(HOSTILE)))])
    for options in (), ("--log", "tls"), ("--by", "name"):
        assert gale.rows("connections", capture, *options)[0]["name"] == HOSTILE.decode(errors="replace")
        table = gale("connections", capture, *options, "--format", "table").stdout
        assert r"\x1b[2m\xff" in table and "\x1b[2m" not in table
    topology = gale("connections", capture, "--format", "csv", "--print-topology").stdout
    gale("run", gale.topology(topology.replace("format: csv", f"format: csv\n    file: {tmp_path / 'out.csv'}")))
    (row,) = csv.DictReader(io.StringIO((tmp_path / "out.csv").read_text("latin-1")))
    assert row["name"] == "'" + HOSTILE.decode("latin-1")


def test_endless_partial_hellos_cost_only_their_own_names(gale, tmp_path):
    partial = records(client_hello(b"never", padding=9000))[:1400]
    dialogues = [Dialogue(1024 + n).connect().send(CLIENT, partial) for n in range(8000)]
    dialogues.append(Dialogue().connect().segment(CLIENT, 0).send(CLIENT, records(client_hello(b"whole"))))
    capture, stats = write_dialogues(tmp_path / "in.pcap", dialogues), tmp_path / "stats.json"
    result = gale("connections", capture, "--by", "name", "--memory", "32M", "--stats", stats, *on_lcores(1))
    assert {(row["name"], row["connections"], row["packets"]) for row in map(json.loads, result.stdout.splitlines())} == {
        ("", 8000, 32000), ("whole", 1, 5)}
    assert "raise --memory" in result.stderr and "payload_over_budget" in stats.read_text()
