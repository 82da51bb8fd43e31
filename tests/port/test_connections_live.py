# SPDX-License-Identifier: BSD-3-Clause
"""`connections` on a veth, between real programs."""

import shutil
import signal
import subprocess
import sys

import pytest

import support
import wire
from support import wait_until

CLIENT, SERVER = "10.7.0.1", "10.7.0.2"
QUESTION = b"\0\1\1\0\0\1" + bytes(6) + b"\5waits\0\0\1\0\1"
ANSWER = b"\0\2\x81\0\0\1" + bytes(6) + b"\4seen\0\0\1\0\1"  # to another question
NGINX = """daemon off; master_process off; pid {0}/nginx.pid; error_log stderr; events {{}}
http {{ access_log off; client_body_temp_path {0}; proxy_temp_path {0}; fastcgi_temp_path {0};
  uwsgi_temp_path {0}; scgi_temp_path {0};
  server {{ listen 8001; listen 8002 ssl; ssl_certificate {1}; ssl_certificate_key {1}; root {0}; }} }}
"""


@pytest.fixture
def far(net, spawn):
    """The server's namespace, at the other end of the client's interface `near`."""
    namespace = wire.Network(support.Namespace(spawn, within=net.namespace))
    net.cable("near", "far", queues=2)
    net.shell(f"ip link set far netns {namespace.namespace.pid}; ip address add {CLIENT}/24 dev near")
    namespace.shell(f"ip address add {SERVER}/24 dev far; ip link set far up")
    return namespace.namespace


def listening(namespace, port):
    wait_until(lambda: f":{port}" in namespace.run("ss", "-tln"), "the server")


@pytest.mark.skipif(not (shutil.which("nginx") and shutil.which("curl")), reason="it needs nginx and curl")
def test_curl_and_nginx(gale, net, far, spawn, tmp_path):
    (tmp_path / "file").write_bytes(bytes(300_000))
    (tmp_path / "nginx.conf").write_text(NGINX.format(tmp_path, support.certificate(tmp_path)))
    spawn(*far.enter, "nginx", "-e", "stderr", "-c", tmp_path / "nginx.conf")
    listening(far, 8002)
    live = wire.Listener(gale, tmp_path, "connections", "-i", "near", inside=net.namespace)
    for url in ("http://plain.example:8001/file", "https://secret.example:8002/file", "http://shut.example:8003/"):
        subprocess.run([*net.namespace.enter, "curl", "-qsk", "--noproxy", "*", "--connect-to", f"::{SERVER}:", url],
                       stdout=subprocess.DEVNULL, check="shut" not in url)
    wait_until(lambda: not far.run("ss", "-Htn", "state", "connected", "exclude", "time-wait"), "the connections to close")
    rows = {row["dport"]: row for row in live.stop().process.rows if row["proto"] == 6}

    assert {port: (row["src"], row["service"], row["name"], row.get("partial")) for port, row in rows.items()} == {
        8001: (CLIENT, "http", "plain.example", None), 8002: (CLIENT, "tls", "secret.example", None),
        8003: (CLIENT, "", "", None)}
    assert (rows[8001]["state"], rows[8003]["state"], rows[8003]["history"]) == ("SF", "REJ", "Sr")
    for row in rows[8001], rows[8002]:
        assert row["history"].startswith("ShAD") and row["rtt"] > 0 and 300_000 < row["dst_bytes"] < 330_000
    assert sum(row["packets"] for row in live.process.rows) == live.packets["counted"]


def test_a_stop_marks_the_lookups_that_still_wait(gale, net, far, tmp_path):
    live = wire.Listener(gale, tmp_path, "connections", "-i", "near", "--log", "dns", inside=net.namespace)
    sends = [(QUESTION, 53), (ANSWER, 54)]
    net.namespace.run(sys.executable, "-c", f"import socket\nfor data, port in {sends}: socket.socket(type=2).sendto(data, ('{SERVER}', port))")
    wait_until(lambda: live.process.rows)
    assert [(row["question"], row["answered"], row.get("partial")) for row in live.stop().process.rows] == [
        ("seen", True, None), ("waits", False, True)]


def test_a_lookup_that_waits_through_a_loss_is_lossy(gale, net, tmp_path):
    def send(*messages, loops=1):
        frames = [wire.frame("::1", "::2", payload=message) for message in messages]
        net.replay(wire.capture(tmp_path / "sent.pcap", frames), "tx", loops=loops)

    net.cable("rx", "tx")
    live = wire.Listener(gale, tmp_path, "connections", "-i", "rx", "--log", "dns", inside=net.namespace)
    send(QUESTION, ANSWER)
    wait_until(lambda: live.process.rows)
    live.process.send_signal(signal.SIGSTOP)
    send(bytes(1400), loops=60_000)
    live.process.send_signal(signal.SIGCONT)
    live.says("dropped")
    assert {row["question"]: row.get("lossy") for row in live.stop().process.rows if row["id"]} == {"seen": None, "waits": True}


def test_a_long_connection_gives_interim_rows_across_a_restart_and_a_rebalance(gale, net, far, spawn, tmp_path):
    serve = "import socket\nlink = socket.create_server(('', 8001)).accept()[0]\nwhile link.recv(9999): pass"
    send = (f"import socket, sys\nlink = socket.create_connection(('{SERVER}', 8001))\n"
            "for line in sys.stdin: link.sendall(b'GET / HTTP/1.1\\r\\nHost: long.example\\r\\n\\r\\n')")
    spawn(*far.enter, sys.executable, "-c", serve)
    listening(far, 8001)
    topology = gale.topology({"spouts": {"wire": {"type": "packets", "ports": "near", "filter": "tcp"}},
                              "bolts": {"track": {"type": "connections", "from": "wire", "interim": "100ms"},
                                        "out": {"type": "print", "from": "track"}}})

    def start():
        return wire.Listener(gale, tmp_path, "run", topology, "--state", tmp_path / "state", inside=net.namespace)

    def next_row(live):
        count = len(live.process.rows)
        client.feed("\n")
        return wait_until(lambda: [row for row in live.process.rows[count:] if row["src_bytes"] > 80 and row["name"]])[0]

    live = start()
    client = spawn(*net.namespace.enter, sys.executable, "-c", send, stdin=subprocess.PIPE)
    first = next_row(live)
    assert (first["state"], first["name"], first["interim"]) == ("S1", "long.example", True)
    live.stop()
    live = start()
    second = next_row(live)
    gale("rebalance", "live", "track=3")
    third = next_row(live)
    for row in second, third:
        assert row["continued"] and all(row[name] == first[name] for name in ("src", "state", "name", "rtt"))
