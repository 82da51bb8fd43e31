// SPDX-License-Identifier: BSD-3-Clause
// Flow records as IPFIX messages (RFC 7011), with a template for each IP version.
#pragma once

#include <gale/buffer.h>
#include <gale/gale.h>

enum { IPFIX_ELEMENTS_MAX = 16 };

struct ipfix_encoder {
	struct {
		const struct ipfix_element *element;
		const gale_field *field;
	} parts[IPFIX_ELEMENTS_MAX];
	unsigned count;
	const gale_field *src, *dst, *icmp_code;
	size_t record_sizes[2]; // of IPv4 and IPv6, as are all pairs here
	size_t mtu;
	uint32_t domain, sequence;

	size_t message, set; // where the open ones begin in the buffer
};

// Asks for the fields that become information elements. False if it refused the topology.
bool ipfix_use_fields(gale_node *node);
void ipfix_encoder_init(struct ipfix_encoder *encoder, const gale_schema *input, uint32_t domain,
			size_t mtu);

// Adds a record to the last message of `out`, which is empty or the buffer of the call before, or
// to a new message behind it. The messages are complete after each call, but for their time.
void ipfix_add_record(struct ipfix_encoder *encoder, gale_buffer *out, const void *row);
void ipfix_add_templates(const struct ipfix_encoder *encoder, gale_buffer *out);

size_t ipfix_message_size(const char *message);

// Sets a message's export time, and gives it the sequence number of `next`, which may be itself.
void ipfix_stamp(char *message, const char *next, gale_time now);
