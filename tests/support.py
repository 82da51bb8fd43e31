# SPDX-License-Identifier: BSD-3-Clause
"""Helpers for the end-to-end tests: processes, waiting, namespaces and small captures."""

import contextlib
import ipaddress
import json
import os
import re
import signal
import socket
import struct
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("GALE_BUILD", ROOT / "build")).resolve()
CAPTURES = ROOT.parent / "shared" / "captures"
PATIENCE = 60  # seconds; only a failing test waits this long
UNSHARE = ["unshare", "--net"] + (["--map-root-user"] if os.geteuid() else [])
ZOOKEEPER_JAR = Path("/usr/share/java/zookeeper.jar")
JAVA = ["java", "-Xmx128m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", ZOOKEEPER_JAR]

# Debian keeps ip and some servers out of an ordinary user's path.
os.environ["PATH"] += ":/usr/sbin:/sbin"


def wait_until(condition, what="the condition", timeout=PATIENCE):
    """Return the first true result of condition(); an OSError counts as not yet."""
    deadline = time.monotonic() + timeout
    while True:
        with contextlib.suppress(OSError):
            if result := condition():
                return result
        assert time.monotonic() < deadline, f"waited {timeout} s for {what}"
        time.sleep(0.02)


def free_port(kind=socket.SOCK_STREAM):
    with socket.socket(type=kind) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for_port(port):
    wait_until(lambda: socket.create_connection(("127.0.0.1", port)).close() or True, f"port {port}")


def queued_bytes(port):
    """Of a bound UDP port; None if there is none."""
    for line in Path("/proc/net/udp").read_text().splitlines()[1:]:
        if line.split()[1] == f"0100007F:{port:04X}":
            return int(line.split()[4].split(":")[1], 16)


def certificate(folder, name="IP:127.0.0.1"):
    """The path of a file with a self-signed certificate for this name, and its key."""
    path = folder / "certificate.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    extra = ["-addext", f"subjectAltName={name}", "-keyout", path, "-out", path]
    subprocess.run([*command.split(), *extra], check=True, capture_output=True)
    return path


class RedisError(Exception):
    pass


def redis_call(link, *words):
    """Run one command over a socket's makefile("rwb"), and return its reply."""
    encoded = [word if isinstance(word, bytes) else str(word).encode() for word in words]
    parts = (b"$%d\r\n%s\r\n" % (len(word), word) for word in encoded)
    link.write(b"*%d\r\n%s" % (len(words), b"".join(parts)))
    link.flush()
    return _redis_reply(link)


def _redis_reply(link):
    line = link.readline()
    kind, rest = line[:1], line[1:-2].decode()
    if kind == b"*":
        return [_redis_reply(link) for _ in range(int(rest))]
    if kind == b"$":
        return None if rest == "-1" else link.read(int(rest) + 2)[:-2].decode("latin-1")
    if kind not in (b"+", b":"):
        raise RedisError(rest)
    return int(rest) if kind == b":" else rest


def json_lines(text):
    """The objects of all complete lines."""
    return [json.loads(line) for line in text.split("\n")[:-1]]


def blocks(path, language):
    """The code blocks of a page of the manual."""
    return re.findall(rf"^```{language}\n(.*?)^```", path.read_text(), re.M | re.S)


class Process(subprocess.Popen):
    """A background process in a group of its own, whose output can be read at any time."""

    def __init__(self, command, prefix, **options):
        self._out, self._err = prefix.with_suffix(".out"), prefix.with_suffix(".err")
        with open(self._out, "wb") as out, open(self._err, "wb") as err:
            defaults = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": err}
            super().__init__(list(map(str, command)), start_new_session=True, **defaults | options)

    @property
    def output(self):
        return self._out.read_text(errors="replace")

    @property
    def errors(self):
        return self._err.read_text(errors="replace")

    @errors.setter
    def errors(self, _):
        """Popen keeps an option of this name, which only text pipes need."""

    @property
    def rows(self):
        return json_lines(self.output)

    def feed(self, data):
        """Write to a process that was started with stdin=subprocess.PIPE."""
        self.stdin.write(data.encode() if isinstance(data, str) else data)
        self.stdin.flush()

    def finish(self, status=0):
        """End its input and wait for it to exit with this status (None: any)."""
        if self.stdin:
            self.stdin.close()
        self.wait(PATIENCE)
        assert status in (None, self.returncode), f"exit status {self.returncode}\n{self.errors}"
        return self

    def stop(self, status=0, how=signal.SIGTERM):
        self.send_signal(how)
        self.wait(PATIENCE)
        return self.finish(status)

    def discard(self):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        self.wait()
        print(f"{self.args}\n{self.errors[-4000:]}")  # shown if the test failed


class Gale:
    """Runs the command. `inside` is a Namespace; other options go to subprocess."""

    path = BUILD / "gale"

    def __init__(self, spawn, folder):
        self._spawn, self._folder, self._topologies = spawn, folder, 0

    def command(self, *arguments, inside=None):
        return [*(inside.enter if inside else []), str(self.path), *map(str, arguments)]

    def __call__(self, *arguments, status=0, inside=None, **options):
        """Run to the end and check the exit status (None: any); returns a CompletedProcess."""
        defaults = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "timeout": PATIENCE}
        if "input" not in options:
            defaults["stdin"] = subprocess.DEVNULL
        if isinstance(options.get("input"), str):
            options["input"] = options["input"].encode()
        result = subprocess.run(self.command(*arguments, inside=inside), **defaults | options)
        result.stdout = (result.stdout or b"").decode(errors="surrogateescape")
        result.stderr = (result.stderr or b"").decode(errors="replace")
        assert status in (None, result.returncode), f"exit {result.returncode}\n{result.stderr}"
        return result

    def rows(self, *arguments, **options):
        return json_lines(self(*arguments, **options).stdout)

    def start(self, *arguments, inside=None, **options):
        return self._spawn(*self.command(*arguments, inside=inside), **options)

    def topology(self, content):
        """Write YAML text, or a dict, to a new topology file and return its path."""
        self._topologies += 1
        path = self._folder / f"topology-{self._topologies}.yaml"
        if not isinstance(content, str):
            content = json.dumps({"name": "test"} | content, default=str, ensure_ascii=False)
        path.write_text(content)
        return path


class Namespace:
    """A network namespace that lasts as long as the process that holds it. Prefix any command
    with `enter`; `pid` names it to `ip link set DEVICE netns PID`."""

    def __init__(self, spawn, within=None):
        """Namespaces that are to be joined by a veth are made `within` the first of them."""
        unshare = [*within.enter, "unshare", "--net"] if within else UNSHARE
        holder = spawn(*unshare, "sh", "-c", "ip link set lo up && echo ready && exec sleep 3600")
        wait_until(lambda: holder.output, "the namespace")
        self.pid = holder.pid
        user = ["--user", "--preserve-credentials"] if os.geteuid() else []
        self.enter = ["nsenter", f"--target={self.pid}", "--net", *user]

    def run(self, *command):
        """Run a command inside, and return its output."""
        return subprocess.check_output([*self.enter, *map(str, command)], text=True, timeout=PATIENCE)


def frame(src="10.0.0.1", dst="10.0.0.2", sport=1000, dport=80, proto=17, payload=b"", flags=0x10):
    """An Ethernet frame of IPv4 or IPv6, without checksums; TCP and UDP get their header."""
    if proto == 6:
        payload = struct.pack("!HHIIBBHHH", sport, dport, 1, 1, 0x50, flags, 65535, 0, 0) + payload
    elif proto == 17:
        payload = struct.pack("!HHHH", sport, dport, 8 + len(payload), 0) + payload
    addresses = ipaddress.ip_address(src).packed + ipaddress.ip_address(dst).packed
    if len(addresses) == 8:
        header = struct.pack("!HBBHIBBH", 0x0800, 0x45, 0, 20 + len(payload), 0, 64, proto, 0)
    else:
        header = struct.pack("!HIHBB", 0x86DD, 6 << 28, len(payload), proto, 64)
    return bytes.fromhex("020000000002 020000000001") + header + addresses + payload


def pcap_header(link=1):
    return struct.pack("<IHHiIII", 0xA1B23C4D, 2, 4, 0, 0, 262144, link)


def pcap_record(ns, data):
    return struct.pack("<IIII", *divmod(ns, 10**9), len(data), len(data)) + data


def write_pcap(path, packets, link=1):
    """Write (nanoseconds since the epoch, frame) pairs as a capture, and return its path."""
    path.write_bytes(pcap_header(link) + b"".join(pcap_record(*packet) for packet in packets))
    return path
