# SPDX-License-Identifier: BSD-3-Clause
"""`gale watch` on flow exports."""

import re
import socket
import time

from exporters import T0, Exporter, record, write_exports
from support import free_port, queued_bytes, wait_until


def test_records_that_never_came_are_shown(gale, tmp_path):
    router = Exporter(10)
    datagrams = [router.flows(record(T0 + n, packets=7, size=700), at=T0 + n) for n in range(20)]
    path = write_exports(tmp_path / "exports.pcap", datagrams[:10] + datagrams[12:])
    text = gale("watch", "--exports", path).stdout
    assert "  missed 2  " in text
    assert text.endswith("126 packets, 12600 bytes, 0 packets lost, 2 records or datagrams missed\n")


def test_an_old_record_is_counted_when_it_comes(gale):
    port, now = free_port(socket.SOCK_DGRAM), int(time.time())
    watch = gale.start("watch", "--collect", f"127.0.0.1:{port}")
    wait_until(lambda: queued_bytes(port) is not None)
    datagram = Exporter(10).flows(record(now - 30, now - 20, packets=50, size=5000), at=now)
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        sender.sendto(datagram.payload, ("127.0.0.1", port))
    wait_until(lambda: queued_bytes(port) == 0)
    text = watch.stop().output
    assert text.endswith("50 packets, 5000 bytes, 0 packets lost\n")
    # It is moved to before the start, and no average may squeeze it into less time than it took.
    *averages, peak = map(float, re.findall(r"([\d.]+) p/s", re.findall(r"^packets .*", text, re.M)[-1]))
    assert max(averages) <= peak
