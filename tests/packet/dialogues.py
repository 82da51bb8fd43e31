# SPDX-License-Identifier: BSD-3-Clause
"""DNS, TLS and QUIC messages made to order, and connections that carry them."""

import hmac
import struct

from cryptography.hazmat.primitives.ciphers import Cipher, aead, algorithms, modes

from crafted import A, B, START, TCP, ethernet, ipv4, pcap, udp

CLIENT, SERVER = 0, 1
STEP = 1000  # nanoseconds between a connection's packets


def sized(width, data):
    return len(data).to_bytes(width, "big") + data


def numbers(*values):
    return b"".join(value.to_bytes(2, "big") for value in values)


def dns_name(name):
    return b"".join(sized(1, label) for label in name.split(b".") if label) + b"\0"


def dns(ident, name, kind=1, code=None, answers=()):
    """A question or, with a code, its response. An answer is a type and its data."""
    header = numbers(ident, 0x0100 if code is None else 0x8180 | code, 1, len(answers), 0, 0)
    records = (numbers(0xC00C, of_record, 1, 0, 60) + sized(2, data) for of_record, data in answers)
    return header + dns_name(name) + numbers(kind, 1) + b"".join(records)


def client_hello(name, alpn=(b"h2", b"http/1.1"), padding=0, algorithms_offered=(0x0403, 0x0804)):
    """The padding comes before the name, as a post-quantum key share may."""
    extensions = [(0x2A2A, b""), (21, bytes(padding)), (10, sized(2, numbers(0x3A3A, 29, 23))), (11, b"\1\0"),
                  (43, sized(1, numbers(0x4A4A, 0x0304, 0x0303)))]
    extensions += [(13, sized(2, numbers(*algorithms_offered)))] * bool(algorithms_offered)
    extensions += [(16, sized(2, b"".join(sized(1, protocol) for protocol in alpn)))] * bool(alpn)
    extensions += [(0, sized(2, b"\0" + sized(2, name)))] * bool(name)
    listed = b"".join(numbers(kind) + sized(2, data) for kind, data in extensions)
    return b"\1" + sized(3, b"\3\3" + bytes(33) + sized(2, numbers(0x1A1A, 0x1302, 0x1301)) + b"\1\0" + sized(2, listed))


def server_hello(version=0x0304):
    extensions = sized(2, numbers(43, 2, version)) if version == 0x0304 else b""
    return b"\2" + sized(3, numbers(min(version, 0x0303)) + bytes(33) + b"\x13\1\0" + extensions)


def records(message, size=16384):
    return b"".join(b"\x16\3\1" + sized(2, message[at:at + size]) for at in range(0, len(message), size))


def crypto_frame(message, start, end):
    return b"\6" + numbers(0x4000 | start, 0x4000 | len(message[start:end])) + message[start:end]


def quic_initial(frames, number=0, version=1, key_id=b"first id", destination=None, token=b""):
    salt, prefix, first, version_number = {
        1: ("38762cf7f55934b34d179ae6a4c80cadccbb7f0a", b"quic ", 0xC1, 1),
        2: ("0dede3def700a6db819381be6e269dcbf9bd2ed9", b"quicv2 ", 0xD1, 0x6B3343CF)}[version]

    def expand(secret, label, size):
        return hmac.digest(secret, numbers(size) + sized(1, b"tls13 " + label) + b"\0\1", "sha256")[:size]

    secret = expand(hmac.digest(bytes.fromhex(salt), key_id, "sha256"), b"client in", 32)
    frames = frames.ljust(40, b"\0")
    middle = struct.pack("!I", version_number) + sized(1, destination or key_id) + b"\0" + sized(1, token)
    middle += numbers(0x4000 | 2 + len(frames) + 16)
    nonce = (int.from_bytes(expand(secret, prefix + b"iv", 12), "big") ^ number).to_bytes(12, "big")
    sealed = aead.AESGCM(expand(secret, prefix + b"key", 16)).encrypt(nonce, frames, bytes([first]) + middle + numbers(number))
    mask = Cipher(algorithms.AES(expand(secret, prefix + b"hp", 16)), modes.ECB()).encryptor().update(sealed[2:18])
    return bytes([first ^ mask[0] & 15]) + middle + numbers(number ^ int.from_bytes(mask[1:3], "big")) + sealed


class Dialogue:
    """The frames of one connection, in `frames`, which a test may reorder, drop or repeat."""

    def __init__(self, sport=40000, dport=7777):
        self.ports, self.frames, self.next = (sport, dport), [], [2**32 - 700, 5000]

    def frame(self, side, body, **options):
        return ethernet(ipv4(body, src=(A, B)[side], dst=(B, A)[side], **options))

    def datagram(self, side, payload, fragment_size=65000):
        whole = udp(self.ports[side], self.ports[1 - side], payload)
        for at in range(0, len(whole), fragment_size):
            place = at // 8 | (at + fragment_size < len(whole)) << 13
            self.frames.append(self.frame(side, whole[at:at + fragment_size], ident=self.ports[CLIENT], place=place))
        return self

    def segment(self, side, start, payload=b"", flags=0x10):
        """`start` counts from the side's next byte."""
        header = struct.pack("!HHIIBBHI", self.ports[side], self.ports[1 - side], (self.next[side] + start) % 2**32,
                             self.next[1 - side] % 2**32 if flags & 0x10 else 0, 0x50, flags, 65535, 0)
        self.frames.append(self.frame(side, header + payload, proto=TCP))
        return self

    def connect(self):
        return self.segment(CLIENT, -1, flags=0x02).segment(SERVER, -1, flags=0x12).segment(CLIENT, 0)

    def send(self, side, data, size=1400, pieces=None):
        """Sends segments of one size in order, or else the given (start, end) pieces."""
        for start, end in pieces or [(at, at + size) for at in range(0, len(data), size)]:
            self.segment(side, start, data[start:end])
        self.next[side] += len(data)
        return self


def shuffled_pieces(rng, size):
    """Pieces that cover `size` bytes, out of order, with some repeated and some overlapping."""
    cuts = sorted({0, size, *(rng.randrange(size) for _ in range(rng.choice([1, 3, 10, 40])))})
    pieces = list(zip(cuts, cuts[1:]))
    pieces += [(start, min(size, start + rng.randrange(1, 300))) for start in rng.choices(range(size), k=rng.randrange(4))]
    rng.shuffle(pieces)
    return pieces


def write_dialogues(path, dialogues, snap=None):
    """The connections run side by side, so each one's packets are STEP apart."""
    timed = sorted((START + n * STEP, order, frame) for order, dialogue in enumerate(dialogues)
                   for n, frame in enumerate(dialogue.frames))
    path.write_bytes(pcap((time, frame[:snap], len(frame)) for time, _, frame in timed))
    return path
