// SPDX-License-Identifier: BSD-3-Clause
// The fields that `connections` reads. It takes rows in their source's layout, so that a task on
// the same lcore reads them in place, and `payload` is carried only if something needs it.
#pragma once

#include <gale/declare.h>

// The first five are the key.
#define INPUT_FIELDS(X)                                                                            \
	X(src, gale_ip)                                                                            \
	X(dst, gale_ip)                                                                            \
	X(sport, uint16_t)                                                                         \
	X(dport, uint16_t)                                                                         \
	X(proto, uint8_t)                                                                          \
	X(time, gale_time)                                                                         \
	X(behind, uint64_t)                                                                        \
	X(bytes, uint32_t)                                                                         \
	X(payload_bytes, uint32_t)                                                                 \
	X(tcp_flags, uint8_t)                                                                      \
	X(tcp_captured, uint8_t)                                                                   \
	X(tcp_seq, uint32_t)                                                                       \
	X(tcp_ack, uint32_t)                                                                       \
	X(tcp_window, uint16_t)                                                                    \
	X(icmp_type, uint8_t)                                                                      \
	X(icmp_code, uint8_t)                                                                      \
	X(ip_id, uint32_t)                                                                         \
	X(fragment_offset, uint16_t)                                                               \
	X(more_fragments, bool)                                                                    \
	X(payload, gale_bytes)

#define INPUT_OFFSET(name, type) uint32_t name;
#define INPUT_MEMBER(name, type) type name;

struct connections_input {
	INPUT_FIELDS(INPUT_OFFSET)
	uint32_t row_size;
};

// This only gives each field its type.
struct connections_input_types {
	INPUT_FIELDS(INPUT_MEMBER)
};

// The value of a field in a row.
#define INPUT(input, row, name)                                                                    \
	(*(const __typeof__(((struct connections_input_types *)0)->name) *)((row) + (input)->name))

extern const gale_list input_key;

// Declares the key, and the use of every field but `payload`. Returns false if it refused.
bool input_declare(gale_node *node);
struct connections_input input_locate(const gale_schema *schema);
