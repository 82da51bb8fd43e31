// SPDX-License-Identifier: BSD-3-Clause
// Flow records as IPFIX messages (RFC 7011), with a template for each IP version.
#pragma once

#include <gale/buffer.h>
#include <gale/gale.h>

enum { IPFIX_ELEMENTS_MAX = 24 };

struct ipfix_encoder {
	struct {
		const struct ipfix_element *element;
		const gale_field *field;
	} columns[IPFIX_ELEMENTS_MAX];
	unsigned count;
	const gale_field *src, *dst, *icmp_code;
	size_t record_sizes[2]; // for IPv4 and IPv6, with empty strings
	size_t string_max; // so that any record fits in a message; 0 if there are no strings
	size_t mtu;
	uint32_t domain, sequence;

	size_t message, set; // where the last message and its last set begin in the buffer
};

// Asks for the fields that become information elements. False if it refused the topology.
bool ipfix_use_fields(gale_node *node, bool biflow);
void ipfix_encoder_init(struct ipfix_encoder *encoder, const gale_schema *input, bool biflow,
			uint32_t domain, size_t mtu);

// Adds a record to the last message in `out`, or starts a new message if that one is full. `out` is
// either empty or the buffer of the previous call. Its messages then lack only their export time.
void ipfix_add_record(struct ipfix_encoder *encoder, gale_buffer *out, const void *row);
void ipfix_add_templates(const struct ipfix_encoder *encoder, gale_buffer *out);

size_t ipfix_message_size(const char *message);

// Sets a message's export time, and gives it the sequence number of `next`, which may be itself.
void ipfix_stamp(char *message, const char *next, gale_time now);
