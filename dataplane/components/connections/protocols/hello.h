// SPDX-License-Identifier: BSD-3-Clause
// Reads the hellos of TLS (RFC 8446, section 4.1), and computes a client's fingerprints. OpenSSL
// parses a hello only as part of a handshake of its own, and only a whole one.
#pragma once

#include "crypto.h"
#include "cursor.h"

enum { HELLO_OF_CLIENT = 1, HELLO_OF_SERVER = 2, HANDSHAKE_HEADER_SIZE = 4 };
enum { EXTENSION_SERVER_NAME = 0, EXTENSION_ALPN = 16 };
enum { TLS_1_3 = 0x0304 };

// Its members point into the message. A list that is absent is empty.
struct tls_hello {
	bool complete; // the whole message was there
	bool valid; // and its lengths agree
	uint16_t legacy_version;
	uint16_t version; // the server's choice, or the client's highest
	bool has_server_name;
	gale_text server_name;
	struct wire_cursor ciphers, extensions, alpn, groups, point_formats, signature_algorithms;
};

// Reads as much of a handshake message as there is. Its first byte says whose hello it is.
// With `until_name` it stops at the server name, and only that and `complete` are to be trusted.
void hello_read(gale_bytes message, bool until_name, struct tls_hello *hello);

// Clients send these reserved values at random (RFC 8701), so fingerprints leave them out.
static inline bool is_grease(uint16_t value)
{
	return (value & 0x0f0f) == 0x0a0a && value >> 8 == (value & 0xff);
}

// These write no NUL. `text` and `list` are scratch.
enum { JA3_SIZE = 32, JA4_SIZE = 36 };
void fingerprint_ja3(const struct tls_hello *hello, struct protocol_crypto *crypto,
		     gale_buffer *text, char ja3[JA3_SIZE]);
void fingerprint_ja4(const struct tls_hello *hello, bool quic, struct protocol_crypto *crypto,
		     gale_buffer *text, gale_buffer *list, char ja4[JA4_SIZE]);
