# SPDX-License-Identifier: BSD-3-Clause
"""librdkafka's mock cluster, with a client of its own that shares no code with Gale's, and a proxy."""

import contextlib
import io
import select
import socket
import struct
import subprocess
import threading
from typing import NamedTuple, Optional

from support import BUILD, PATIENCE

PRODUCE, FETCH, METADATA, OFFSET_COMMIT, OFFSET_FETCH = 0, 1, 3, 8, 9


class Message(NamedTuple):
    value: Optional[bytes]
    key: Optional[bytes] = None
    time: int = 1_700_000_000_000  # milliseconds


def _varint(number):
    number, out = (number << 1) ^ (number >> 63), b""
    while number > 127:
        out, number = out + bytes([number & 127 | 128]), number >> 7
    return out + bytes([number])


def _read_varint(stream):
    number = shift = 0
    while (byte := stream.read(1)[0]) > 127:
        number, shift = number | (byte & 127) << shift, shift + 7
    number |= byte << shift
    return (number >> 1) ^ -(number & 1)


def _sized(data):
    data = data.encode() if isinstance(data, str) else data
    return _varint(-1) if data is None else _varint(len(data)) + data


def _read_sized(stream):
    size = _read_varint(stream)
    return None if size < 0 else stream.read(size)


def _string(text):
    return struct.pack("!h", len(text)) + text.encode()


def _one(topic, partition):
    return struct.pack("!i", 1) + _string(topic) + struct.pack("!ii", 1, partition)


def _read(stream, layout):
    return struct.unpack(layout, stream.read(struct.calcsize(layout)))


BATCH = "!qiibIhiqqqhii"


class Cluster:
    """Broker 1 leads every partition unless it is moved. Calling it gives kafka_mock.c a command."""

    def __init__(self, spawn, brokers=1):
        program = BUILD / "tests" / "sources" / "kafka_mock"
        self.process = spawn(program, brokers, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.brokers = self.process.stdout.readline().decode().strip().split(",")
        self.ports = [int(broker.split(":")[1]) for broker in self.brokers]
        self.leaders, self.partitions = {}, {}

    def __call__(self, *words):
        self.process.feed(" ".join(map(str, words)) + "\n")
        assert self.process.stdout.readline() == b"0\n", words

    def create(self, topic, partitions):
        self("topic", topic, partitions)
        self.partitions[topic] = partitions
        for partition in range(partitions):
            self.move(topic, partition, 1)

    def move(self, topic, partition, broker):
        self("leader", topic, partition, broker)
        self.leaders[topic, partition] = broker

    def _ask(self, topic, partition, key, version, before, after, skip=0):
        """A request about one partition. Returns the reply from after the partition's number."""
        port = self.ports[self.leaders[topic, partition] - 1]
        request = struct.pack("!hhi", key, version, 1) + _string("test") + before + _one(topic, partition) + after
        with socket.create_connection(("127.0.0.1", port), PATIENCE) as link, link.makefile("rb") as replies:
            link.sendall(struct.pack("!i", len(request)) + request)
            reply = replies.read(*_read(replies, "!i"))
        return io.BytesIO(reply[4 + skip + len(_one(topic, partition)) :])

    def write(self, topic, partition, messages, attributes=0):
        """Appends one batch, without a checksum, which neither side verifies."""
        first = messages[0].time
        records = b"".join(
            _sized(b"\0" + _varint(each.time - first) + _varint(i) + _sized(each.key) + _sized(each.value) + b"\0")
            for i, each in enumerate(messages)
        )
        size, count = struct.calcsize(BATCH) - 12 + len(records), len(messages)
        batch = struct.pack(BATCH, 0, size, 0, 2, 0, attributes, count - 1, first, first, -1, -1, -1, count) + records
        before, after = struct.pack("!hhi", -1, 1, 1000), struct.pack("!i", len(batch)) + batch
        assert _read(self._ask(topic, partition, PRODUCE, 3, before, after), "!h") == (0,)

    def end_transaction(self, topic, partition):
        """Appends a marker, which takes an offset and is no message."""
        self.write(topic, partition, [Message(bytes(6), struct.pack("!hh", 0, 1))], attributes=0x30)

    def read(self, topic, partition):
        messages = []
        while True:
            before, after = struct.pack("!iiiib", -1, 0, 1, 1 << 30, 0), struct.pack("!qi", len(messages), 1 << 30)
            reply = self._ask(topic, partition, FETCH, 4, before, after, skip=4)
            error, _, _, _, size = _read(reply, "!hqqii")
            assert not error
            if size <= 0:
                return messages
            header = _read(reply, BATCH)
            for _ in range(header[-1]):
                record = io.BytesIO(_read_sized(reply)[1:])
                time, _ = header[7] + _read_varint(record), _read_varint(record)
                key = _read_sized(record)
                messages.append(Message(_read_sized(record), key, time))

    def read_all(self, topic):
        return [each for partition in range(self.partitions[topic]) for each in self.read(topic, partition)]

    def committed(self, topic, group="gale.test.source"):
        replies = (self._ask(topic, p, OFFSET_FETCH, 1, _string(group), b"") for p in range(self.partitions[topic]))
        return [_read(reply, "!q")[0] for reply in replies]

    def copy_commit(self, other, topic, partition, group="gale.test.source"):
        """Commits the offset that another cluster has, with its note."""
        entry = other._ask(topic, partition, OFFSET_FETCH, 1, _string(group), b"").read()[:-2]
        assert _read(self._ask(topic, partition, OFFSET_COMMIT, 0, _string(group), entry), "!h") == (0,)


class Proxy:
    """Stands for a cluster of one broker, with TLS if it is given a context. It puts its own port
    into the replies that name the broker, so that a client cannot go round it."""

    def __init__(self, cluster, tls=None):
        self.cluster, self._tls, self._links = cluster, tls, []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.brokers = [f"127.0.0.1:{self.port}"]
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._relay, args=(self._listener.accept()[0],), daemon=True).start()

    def _relay(self, client):
        port = self.cluster.ports[0]
        names = [b"127.0.0.1" + struct.pack("!i", each) for each in (port, self.port)]
        with contextlib.suppress(OSError, struct.error), socket.create_connection(("127.0.0.1", port)) as broker:
            self._links.append(broker)
            client = self._tls.wrap_socket(client, server_side=True) if self._tls else client
            while True:
                if broker in select.select([client, broker], [], [])[0]:
                    size = broker.recv(4, socket.MSG_WAITALL)
                    reply = broker.recv(*struct.unpack("!i", size), socket.MSG_WAITALL)
                    client.sendall(size + reply.replace(*names))
                elif request := client.recv(1 << 16):
                    broker.sendall(request)
                else:
                    break
        client.close()

    def switch(self, cluster):
        self.cluster = cluster
        while self._links:
            with contextlib.suppress(OSError):
                self._links.pop().shutdown(socket.SHUT_RDWR)

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.switch(self.cluster)
