# SPDX-License-Identifier: BSD-3-Clause
"""`gale watch`, as text and in a real terminal."""

import os
import random
import re
import shlex
import signal
import sys
from collections import Counter

import pytest

from loads import stats
from support import frame, pcap_header, pcap_record, wait_until, write_pcap

SECOND = 10**9
START = 1_700_000_000 * SECOND
A, B, C, SIX = "10.0.0.1", "10.0.0.2", "10.0.1.3", "2001:db8:aaaa:bbbb:cccc:dddd:eeee:"


def sized(size, *arguments, **fields):
    return frame(*arguments, **fields, payload=bytes(size - len(frame(*arguments, **fields)) + 14))


def capture(path, seconds=50):
    """A downloads from B throughout, and asks C for names only in the last four seconds."""
    packets = []
    for second in range(seconds):
        frames = [sized(1250, B, A, 443, 50000, 6)] * 10 + [sized(125, A, B, 50000, 443, 6)] * 2
        frames += [sized(100, A, C, 40000 + second, 53)] * 50 * (second >= seconds - 4)
        frames += [sized(500, SIX + "1", SIX + "2", 123, 123)] * (second == 0)
        packets += [(START + second * SECOND + i, data) for i, data in enumerate(frames)]
    return write_pcap(path / "traffic.pcap", packets)


def table(text):
    """The lines under the last headings, without bars and with single spaces."""
    lines = [" ".join(re.sub("[■#]", "", line).split()) for line in text.splitlines()]
    start = max(i for i, line in enumerate(lines) if re.match(r"\w+( v)? \(", line))
    return [line for line in lines[start + 1 :] if line]


def test_a_capture_is_printed_with_exact_rates(gale, tmp_path):
    path = capture(tmp_path)
    text = gale("watch", path).stdout
    assert table(text)[:4] == [
        f"{A} => {B} 2.00 kb/s 2.00 kb/s 2.00 kb/s 12.5 kB 2 100",
        "<= 100 kb/s 100 kb/s 100 kb/s 625 kB 500",
        f"{A} => {C} 40.0 kb/s 16.0 kb/s 4.00 kb/s 20.0 kB 4 200",
        "<= 0 b/s 0 b/s 0 b/s 0 B 0",
    ]
    assert re.search(r"bits +142 kb/s +118 kb/s +106 kb/s +142 kb/s +658 kB", text)
    assert text.endswith("801 packets, 658000 bytes, 0 packets lost\n")

    def firsts(by, *options):
        lines = table(gale("watch", path, "--by", by, *options).stdout)[:-1]
        return [re.match(r".*?(?= [\d.]+ k?[bp]/s)", line)[0] for line in lines]

    assert firsts("port") == ["tcp 443", "udp 53", "udp 123"]
    assert firsts("proto", "--sort", "flows") == ["udp", "tcp"]
    assert firsts("src", "--packets", "--sort", "2s", "--top", 2) == [A, B]
    assert firsts("dst", "--where", "proto == udp") == [C, SIX + "2"]
    assert firsts("network")[::2] == ["10.0.0.0/24 out", "10.0.1.0/24 out", "2001:db8:aaaa:bbbb::/64 out"]

    rows = gale.rows("run", gale.topology(gale("watch", path, "--print-topology").stdout))
    assert sum(row["bytes"] for row in rows) == 658000


def test_playing_starts_at_from(gale, tmp_path):
    packets = [(START + second * SECOND, sized(100)) for second in (0, 1, 36000, 36000)]
    path = write_pcap(tmp_path / "long.pcap", packets)
    text = gale("watch", path, "--speed", 1, "--from", START // SECOND + 3600).stdout
    assert text.endswith("2 packets, 200 bytes, 0 packets lost\n")


@pytest.mark.parametrize("seed", range(3))
def test_rates_survive_folding_gaps_and_late_packets(gale, tmp_path, seed):
    """Protocols are never folded, so their figures must be those of the packets themselves."""
    chance, packets, end = random.Random(seed), [], 70 + 3 * seed
    for second in (s for s in range(end) if s in (0, end - 1) or chance.random() < 0.7):
        for i in range(300):
            late = chance.randrange(1, 45) if i % 100 == 50 and second > 45 else 0
            ends = (f"10.{chance.randrange(4)}.{chance.randrange(200)}.1" for _ in "sd")
            fields = chance.randrange(1, 9), 80, chance.choice([6, 17]), bytes(chance.randrange(999))
            packets.append((START + (second - late) * SECOND + i, frame(*ends, *fields)))
    text = gale("watch", write_pcap(tmp_path / "a.pcap", packets), "--by", "proto", "--memory", "8M").stdout
    assert "Too many flows" in text

    for name, number in ("tcp", 6), ("udp", 17):
        line = next(line for line in table(text) if line.startswith(name))
        shown = [float(n) * {"": 1, "k": 1e3, "M": 1e6}[unit] for n, unit in re.findall(r"([\d.]+) ([kM]?)[bB]", line)]
        sizes = [((ns - START) // SECOND, len(data) - 14) for ns, data in packets if data[23] == number]
        starts = end - 2, end - 10, ((end - 1) // 10 - 3) * 10
        rates = [8 * sum(size for at, size in sizes if at >= start) / (end - start) for start in starts]
        assert shown == pytest.approx([*rates, sum(size for _, size in sizes)], rel=0.005)


def test_time_that_steps_back_loses_nothing(gale, tmp_path):
    seconds = [*range(5000, 5005), *range(20)]
    packets = [(START + s * SECOND + i * 10**8, sized(125, A, B)) for s in seconds for i in range(10)]
    text = gale("watch", write_pcap(tmp_path / "step.pcap", packets)).stdout
    assert re.search(r"bits +10.0 kb/s +10.0 kb/s", text) and "22:13:40 UTC" in text
    assert text.endswith("250 packets, 31250 bytes, 0 packets lost\n")


def exact_packets(text):
    """Of a printed view by src or dst whose rows have under 1,000 packets, or else roughly."""
    rows = (re.fullmatch(r"(\S+) .* ([\d.]+)( k)?", line) for line in table(text)[:-1])
    return {row[1]: float(row[2]) * (1000 if row[3] else 1) for row in rows}


def test_hosts_keep_their_traffic_when_flows_and_pairs_do_not_fit(gale, tmp_path):
    """Each of 1,500 hosts has far less than a 512th of the flows, and they come over two minutes."""
    chance = random.Random(2)
    hosts = [f"10.1.{n // 250}.{n % 250}" for n in range(1500)]
    pairs = [chance.sample(hosts, 2) for _ in range(24_000)]
    packets = [(START + n * SECOND // 200, sized(100, *pair, 1024 + n, 80)) for n, pair in enumerate(pairs)]
    path = write_pcap(tmp_path / "mesh.pcap", packets)
    assert "Too many flows" in gale("watch", path, "--memory", "32M").stdout
    for end, by in enumerate(["src", "dst"]):
        text = gale("watch", path, "--memory", "32M", "--by", by, "--top", 2000).stdout
        assert exact_packets(text) == Counter(pair[end] for pair in pairs) and "Too many flows" not in text


def test_a_large_conversation_of_few_flows_shows_in_a_flood(gale, tmp_path):
    """It has a thousandth of the flows, none of them large enough for a row, but 4% of the bytes."""
    chance, packets = random.Random(3), []
    for n in range(60_000):
        flood = sized(40, *(".".join(str(chance.randrange(11, 200)) for _ in range(4)) for _ in "sd"))
        data = sized(1500, A, B, 1024 + n // 1000, 443) if n > 10_000 and n % 1000 == 0 else flood
        packets.append((START + n, data))
    text = gale("watch", write_pcap(tmp_path / "flood.pcap", packets), "--memory", "16M", "--top", 2).stdout
    assert float(re.match(rf"{A} => {B} .* ([\d.]+) kB", table(text)[2])[1]) > 0.8 * 49 * 1.5


def test_a_flood_keeps_its_target_and_a_scan_its_source(gale, tmp_path):
    chance, packets = random.Random(1), []

    def anybody():
        return ".".join(str(chance.randrange(11, 200)) for _ in range(4))

    for second in range(0, 40, 2):
        frames = [sized(100, anybody(), B, chance.randrange(1024, 65536), 80) for _ in range(1500)]
        frames += [sized(100, C, anybody(), 40000, 22) for _ in range(500)]
        frames += [sized(1000, A, "10.9.9.9")] * 10 * (second >= 30)
        packets += [(START + second * SECOND + i, data) for i, data in enumerate(frames)]
    path = write_pcap(tmp_path / "flood.pcap", packets)

    text = gale("watch", path, "--memory", "16M", "--by", "dst", "--top", 3).stdout
    assert "Too many flows" in text and text.endswith("40050 packets, 4050000 bytes, 0 packets lost\n")
    flood, _, latecomer = table(text)[:3]
    assert re.match(rf"{B} .* (3.00|2.99) MB", flood) and re.match(r"10.9.9.9 .* 50.0 kB", latecomer)
    text = gale("watch", path, "--memory", "16M", "--by", "src", "--top", 10**6).stdout
    assert re.match(rf"{C} .* (1.00 M|99\d k)B", table(text)[1]) and len(table(text)) < 6000


class Terminal:
    """A shell in tmux."""

    def __init__(self, tmux):
        self.tmux = tmux
        tmux("new-session", "-d", "-x", "100", "-y", "24", "env PS1='$ ' LC_ALL=C.UTF-8 bash --norc")

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def run(self, command, before=""):
        self.press(f"clear; {before}{shlex.join(command)}; echo status $?", "Enter")

    def shows(self, pattern):
        def screen():
            self.screen = self.tmux("capture-pane", "-p")
            return re.search(pattern, re.sub(" +", " ", re.sub("■", "", self.screen)), re.S)

        try:
            wait_until(screen, pattern)
        finally:
            print(self.screen)
        return self.screen

    def is_restored(self):
        modes = self.tmux("display-message", "-p", "#{alternate_on} #{cursor_flag} #{keypad_flag}")
        self.press("stty -a | grep -o ' echo '; echo typed", "Enter")
        return modes.split() == ["0", "1", "0"] and self.shows(r"\n echo\ntyped")


@pytest.fixture
def terminal(tmux):
    return Terminal(tmux)


def test_keys_regroup_filter_and_open(gale, terminal, tmp_path):
    terminal.run(gale.command("watch", capture(tmp_path), "--speed", 1000))
    terminal.shows(rf"ended lost 0.*▆█+ max 142 kb/s.*conversation \(3\).*{A} => {B}.*{A} => {C}")
    terminal.press("h", "4", "t")
    terminal.shows(rf"host \(5\).*\n {A} [^\n]* 658 kB.*\n {B} [^\n]* 638 kB")
    terminal.press("Down", "Down", "Down", "Enter")
    terminal.shows(rf"shown [^\n]* 20.0 kB\nonly host {C}.*conversation \(1\)")
    terminal.press("Enter")
    terminal.shows(rf"flow \(4\).*udp {A}:40046 <=> {C}:53")
    terminal.press("Left", "Left")
    terminal.shows(rf"host \(5\).*> {C}")

    terminal.press("p", "/", "udp not port 123", "Enter")
    terminal.shows(r"only udp not port 123.*port \(1\).*udp 53")
    terminal.press("/", "C-u", "dprot > 100", "Enter")
    terminal.shows('did you mean "dport"')
    terminal.press("C-u", "dport > 100 and src in 10.0.0.0/8", "Enter", "b")
    terminal.shows(r"port \(1\).*tcp 443 12 p/s")
    terminal.press("?")
    terminal.shows("Group by")
    terminal.press("x", "Left", "c", "t")
    terminal.shows(r"conversation \(3\)")

    for columns, lines in [(3, 1), (20, 5), (600, 3), (56, 20)]:
        terminal.tmux("resize-window", "-x", str(columns), "-y", str(lines))
        terminal.press("End", "Home")
    terminal.shows(rf"{SIX}1 => [^\n]*\n {SIX}2 =>")
    terminal.press("q")
    terminal.shows("801 packets, 658000 bytes, 0 packets lost\nstatus 0")
    assert terminal.is_restored()


SEND = """
import socket, sys
link = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
link.bind(("tx", 0))
for _ in range(int(sys.argv[2])):
    link.send(bytes.fromhex(sys.argv[1]))
"""

SILENT_DNS = """
import socket
server = socket.socket(type=socket.SOCK_DGRAM)
server.bind(("127.0.0.1", 53))
print("ready", flush=True)
while server.recv(512):
    print("asked", flush=True)
"""


def with_own_resolver(folder):
    """A prefix for a command that has one name in its hosts file, and asks 127.0.0.1 for others."""
    files = {
        "hosts": f"{A} alpha\x1b[2J",
        "nsswitch.conf": "hosts: files dns",
        "resolv.conf": "nameserver 127.0.0.1\noptions timeout:30 attempts:5",
    }
    for name, text in files.items():
        (folder / name).write_text(text + "\n")
    mounts = "".join(f"mount --bind {folder / name} /etc/{name}; " for name in files)
    return ["unshare", "--mount", "sh", "-ec", mounts + 'exec "$@"', "sh"]


def test_an_opened_host_has_its_folded_traffic_too(gale, terminal, tmp_path):
    frames = [sized(100, f"10.1.{n % 40}.{n % 50}", f"10.2.{n % 41}.{n % 47}", 1024 + n, 80) for n in range(20_000)]
    frames += [sized(1000, A, f"10.3.0.{n}") for n in range(7)] * 3
    path = write_pcap(tmp_path / "mesh.pcap", [(START + n, data) for n, data in enumerate(frames)])
    terminal.run(gale.command("watch", path, "--top-speed", "--memory", "32M", "--by", "src", "--cores", 0))
    terminal.shows(rf"ended.*\n {A} [^\n]* 21.0 kB")
    terminal.press("Down", "Enter")
    terminal.shows(rf"shown [^\n]* 21.0 kB\nonly src {A}")


def test_live_traffic_with_names_a_pause_and_a_suspension(gale, terminal, netns, spawn, tmp_path):
    def send(count):
        inside.run(sys.executable, "-c", SEND, sized(1000, A, B).hex(), count)

    inside = netns()
    inside.run("ip", "link", "add", "name", "rx", "type", "veth", "peer", "name", "tx")
    for end in ("rx", "tx"):
        inside.run("ip", "link", "set", "dev", end, "addrgenmode", "none", "up")
    dns = spawn(*inside.enter, sys.executable, "-c", SILENT_DNS)
    wait_until(lambda: dns.output)
    # A filter that reads the payload needs whole frames, so that fewer fill the ring.
    watch = gale.command("watch", "-i", "rx", "--filter", "udp[500] = 0")
    terminal.run([*inside.enter, *with_own_resolver(tmp_path), *watch])
    terminal.shows("live lost 0")
    send(100)
    terminal.shows(f"100 kB.*{A} => {B}")
    terminal.shows("q quit")  # in place of "listening on rx"
    assert "asked" not in dns.output
    terminal.press("Space", "n")
    send(150)
    terminal.shows(rf"paused.*100 kB.*alpha\?\[2J => {B}")
    wait_until(lambda: "asked" in dns.output)
    terminal.press("Space")
    terminal.shows("live.*250 kB")

    terminal.press("C-z")
    terminal.shows("Stopped")
    assert terminal.is_restored()
    send(50_000)
    terminal.press("fg; echo status $?", "Enter")
    terminal.shows(r"live lost [1-9]")
    terminal.press("C-c")
    seen, size, lost = re.search(r"(\d+) packets, (\d+) bytes, (\d+)", terminal.shows("lost\nstatus 0")).groups()
    assert int(seen) + int(lost) == 50_250 and int(size) == 1000 * int(seen)
    assert terminal.is_restored()


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGQUIT, signal.SIGSEGV])
def test_a_signal_restores_the_terminal(gale, terminal, tmp_path, how):
    terminal.run(gale.command("watch", capture(tmp_path)), before="ulimit -c 0; ")
    terminal.shows("playing")
    os.kill(stats(gale, "watch")["pid"], how)
    terminal.shows("status 0" if how == signal.SIGTERM else f"status {128 + how}")
    assert terminal.is_restored()


def test_a_broken_pipe_of_packets_keeps_the_view_and_fails(gale, terminal, tmp_path):
    (path := tmp_path / "cut").write_bytes(pcap_header() + (pcap_record(START, sized(100)) * 3)[:-5])
    terminal.run(gale.command("watch", "-"), before=f"cat {path} | ")
    terminal.shows(f"failed.*{A} => {B}")
    terminal.press("s")
    terminal.shows(r"src \(1\)")
    terminal.press("C-c")
    terminal.shows("2 packets, 200 bytes.*gale: .*status 1")
    assert terminal.is_restored()
