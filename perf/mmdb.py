# SPDX-License-Identifier: BSD-3-Clause
"""Writes MaxMind databases, for the tests and the benchmarks."""

import ipaddress
import struct
from collections.abc import Iterable
from pathlib import Path
from typing import Any


def tagged(kind: int, size: int, content: bytes) -> bytes:
    extended = bytes([kind - 7]) if kind > 7 else b""
    longer = bytes([size - 29]) if size >= 29 else b""
    return bytes([(0 if extended else kind) << 5 | min(size, 29)]) + extended + longer + content


def encode(value: Any) -> bytes:
    """A pair (type, bytes) stands for any other type of the format."""
    match value:
        case dict():
            return tagged(7, len(value), b"".join(encode(key) + encode(item) for key, item in value.items()))
        case list():
            return tagged(11, len(value), b"".join(map(encode, value)))
        case bool():
            return tagged(14, value, b"")
        case int():
            return tagged(6, 4, struct.pack("!I", value))
        case float():
            return tagged(3, 8, struct.pack("!d", value))
        case str():
            return encode((2, value.encode()))
    return tagged(value[0], len(value[1]), value[1])


def write_mmdb(path: Path, networks: Iterable[tuple[str, Any]], version: int = 6) -> Path:
    """A network comes before those inside it. A child is a node's number, a record, or None."""
    bits = 128 if version == 6 else 32
    nodes: list[list[int | bytes | None]] = [[None, None]]

    def place(network: str) -> tuple[list[int | bytes | None], int]:
        parsed = ipaddress.ip_network(network)
        address, length = int(parsed.network_address), parsed.prefixlen + bits - parsed.max_prefixlen
        node = nodes[0]
        for shift in range(bits - 1, bits - length, -1):
            child = node[address >> shift & 1]
            if not isinstance(child, int):
                nodes.append([child, child])
                child = node[address >> shift & 1] = len(nodes) - 1
            node = nodes[child]
        return node, address >> bits - length & 1

    for network, record in networks:
        node, side = place(network)
        node[side] = encode(record)
    if version == 6:
        (node, side), (alias, alias_side) = place("::/96"), place("::ffff:0:0/96")
        alias[alias_side] = node[side]

    data, tree = bytearray(), bytearray()
    offsets: dict[bytes, int] = {}
    for child in (child for node in nodes for child in node):
        if isinstance(child, bytes):
            if child not in offsets:
                offsets[child] = len(nodes) + 16 + len(data)
                data += child
            child = offsets[child]
        tree += struct.pack("!I", len(nodes) if child is None else child)
    shorts = {"record_size": 32, "ip_version": version, "binary_format_major_version": 2, "binary_format_minor_version": 0}
    metadata = {name: (5, bytes([number])) for name, number in shorts.items()} | {
        "node_count": len(nodes),
        "build_epoch": (9, b"\1"),
        "database_type": "Test",
        "languages": ["en"],
        "description": {"en": "Test"},
    }
    path.write_bytes(tree + bytes(16) + data + b"\xab\xcd\xefMaxMind.com" + encode(metadata))
    return path
