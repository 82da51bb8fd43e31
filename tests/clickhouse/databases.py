# SPDX-License-Identifier: BSD-3-Clause
"""ClickHouse on loopback: Debian's server, chdb for the newer types, and a proxy with faults."""

import http.client
import http.server
import itertools
import json
import os
import ssl
import threading
from pathlib import Path

from support import PATIENCE, Process, free_port, wait_until

CONFIGURATION = """<yandex>
<logger><level>warning</level><console>1</console></logger>
<listen_host>127.0.0.1</listen_host><http_port>{port}</http_port>
<interserver_http_host>127.0.0.1</interserver_http_host>
<interserver_http_port>{replicas_port}</interserver_http_port>
<path>{folder}/data/</path><mark_cache_size>5368709120</mark_cache_size>
<users_config>config.xml</users_config><profiles><default/></profiles><quotas><default/></quotas>
<users><default><password/>{access}</default><loader><password>s3cret</password>{access}</loader></users>
{more}</yandex>"""
ACCESS = "<networks><ip>127.0.0.1</ip></networks><profile>default</profile><quota>default</quota>"


def post(port, target, body, headers={}):
    link = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)
    link.request("POST", target, body, headers)
    with link.getresponse() as response:
        return response.status, response.read()


class Server:
    """Calling it runs one statement, and returns its output."""

    _numbers = itertools.count()

    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        self.url = f"http://127.0.0.1:{self.port}"

    def start(self):
        self.process = Process(self.command, self.folder / "server", cwd=self.folder)
        wait_until(lambda: self("SELECT 1"), "ClickHouse")
        return self

    def stop(self):
        self.process.discard()

    def __call__(self, sql):
        status, body = post(self.port, "/", sql.encode())
        assert status == 200, body
        return body.decode().strip("\n")

    def rows(self, sql):
        return json.loads(self(f"{sql} FORMAT JSONCompact"))["data"]

    def table(self, columns=None, engine="MergeTree ORDER BY tuple()"):
        """A new name, and a table of that name if it is given columns."""
        name = f"table_{next(self._numbers)}"
        if columns:
            self(f"CREATE TABLE {name} ({columns}) ENGINE = {engine}")
        return name


class Debian(Server):
    def __init__(self, folder, more=""):
        super().__init__(folder)
        values = {"port": self.port, "replicas_port": free_port(), "folder": folder, "access": ACCESS}
        (folder / "config.xml").write_text(CONFIGURATION.format(**values, more=more))
        self.command = ["clickhouse-server", f"--config-file={folder}/config.xml"]


class Chdb(Server):
    def __init__(self, folder):
        super().__init__(folder)
        script = Path(__file__).with_name("chdb_server.js")
        self.command = ["env", f"NODE_PATH={os.environ['GALE_CHDB']}", "node", script, self.port, folder]


class Proxy(http.server.ThreadingHTTPServer):
    """Passes requests on. Each insert takes the next of `faults`: "mute" passes it on and hangs up
    without the response, and a number is a status to give instead. While `down`, all get 503."""

    daemon_threads = True

    def __init__(self, server, certificate=None):
        super().__init__(("127.0.0.1", 0), Forwarder)
        self.target, self.faults, self.down = server.port, [], False
        self.url = f"http{'s' * bool(certificate)}://127.0.0.1:{self.server_port}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Forwarder(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        inserts = "query=INSERT" in self.path
        fault = 503 if self.server.down else self.server.faults.pop(0) if inserts and self.server.faults else None
        if isinstance(fault, int):
            status, answer = fault, b"try later"
        else:
            status, answer = post(self.server.target, self.path, body, self.headers)
        if fault == "mute":
            self.close_connection = True
            return
        self.send_response(status)
        self.send_header("Content-Length", len(answer))
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, *_):
        pass
