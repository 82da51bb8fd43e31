# SPDX-License-Identifier: BSD-3-Clause
"""What the tests of sources put around Gale: a Redis server, line devices and scripted children."""

import contextlib
import json
import queue
import socket
import sys
import threading
from pathlib import Path

from support import BUILD, PATIENCE, RedisError, free_port, redis_call, wait_until

HERE = Path(__file__).resolve().parent
FRAGILE = BUILD / "tests" / "sources" / "fragile.so"
SANITIZED = "-fsanitize" in (BUILD / "compile_commands.json").read_text()


class Redis:
    """A real server on loopback. Calling it runs one command."""

    def __init__(self, spawn, folder, *settings, password=None):
        self._spawn, self._password = spawn, password
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self._command = ["redis-server", "--bind", "127.0.0.1", "--port", self.port, "--dir", folder]
        self._command += ["--save", "", *settings, *(["--requirepass", password] if password else [])]
        self.start()

    def start(self):
        self.process = self._spawn(*self._command)
        wait_until(self._connect, "Redis")

    def crash(self):
        self.process.kill()
        self.process.wait()

    def _connect(self):
        self._link = socket.create_connection(("127.0.0.1", self.port), PATIENCE).makefile("rwb")
        with contextlib.suppress(RedisError):
            return (not self._password or self("AUTH", self._password)) and self("PING")

    def __call__(self, *words):
        return redis_call(self._link, *words)

    def fill(self, name, count):
        """Push the numbers below count, and return them as text."""
        script = "for i = 0, ARGV[1] - 1 do redis.call('RPUSH', KEYS[1], i) end"
        self("EVAL", script, 1, name, count)
        return [str(number) for number in range(count)]

    def items(self, name):
        return self("LRANGE", name, 0, -1)

    def await_keys(self, *keys):
        wait_until(lambda: sorted(self("KEYS", "*")) == sorted(keys), f"only the keys {keys}")


class Device:
    """A TCP server on loopback whose connections the test takes one by one."""

    def __init__(self, port=0, tls=None):
        self._listener = socket.create_server(("127.0.0.1", port))
        self._tls, self._accepted = tls, queue.Queue()
        self.port = self._listener.getsockname()[1]
        self.address = f"127.0.0.1:{self.port}"
        threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self):
        with contextlib.suppress(OSError):
            while True:
                self._accepted.put(self._listener.accept()[0])

    def accept(self):
        link = self._accepted.get(timeout=PATIENCE)
        link.settimeout(PATIENCE)
        return self._tls.wrap_socket(link, server_side=True) if self._tls else link

    def accept_http(self, response=b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"):
        """Returns the connection and the request's head."""
        link, head = self.accept(), b""
        while not head.endswith(b"\r\n\r\n"):
            head += link.recv(4096)
        link.sendall(response)
        return link, head.decode()

    @property
    def untouched(self):
        return self._accepted.empty()

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()


def chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


def actor(role, source=None, **options):
    """A component that runs one role of actor.py."""
    component = {"type": "shell_bolt", "from": source} if source else {"type": "shell_spout"}
    script = {"command": [sys.executable, "-S"], "script": HERE / "actor.py", "args": [role]}
    return component | script | {"output": ["text"]} | options


def printer(source, **options):
    return {"type": "print", "from": source, "format": "json"} | options


def start(gale, spout, *arguments, through=None, settings=None, **options):
    """Runs a spout named source into print, through a role of actor.py if one is given."""
    bolts = {"out": printer("source")}
    if through:
        bolts = {"child": actor(through, "source", **options), "out": printer("child")}
    topology = {"spouts": {"source": spout}, "bolts": bolts} | (settings or {})
    return gale.start("run", gale.topology(topology), *arguments)


def column(process, field="text"):
    return [row[field] for row in process.rows]


def await_rows(process, count):
    def enough():
        assert process.poll() is None, process.errors
        return process.output.count("\n") >= count

    wait_until(enough, f"{count} rows")


def statistics(gale, component="source", name="test"):
    """A component's counters and notes in one dict; empty until the topology runs."""
    result = gale("stats", name, status=None)
    if result.returncode:
        return {}
    found = json.loads(result.stdout)["components"][component]
    return found | found.get("counters", {}) | found.get("notes", {})


def await_statistic(gale, key, wanted, component="source", name="test"):
    """`wanted` is a value or a test of it."""

    def reached():
        value = statistics(gale, component, name).get(key)
        return value is not None and (wanted(value) if callable(wanted) else value == wanted)

    wait_until(reached, f"{key} of {component}")
