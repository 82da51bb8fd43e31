// SPDX-License-Identifier: BSD-3-Clause
// Chooses the forms that nfdump and pmacct both read: times in milliseconds, TCP flags in one byte,
// and no options records.
#include <gale/value.h>

#include "ipfix_encoder.h"

enum {
	VERSION = 10,
	LENGTH_AT = 2, // in the header of a message, and of a set
	TIME_AT = 4,
	SEQUENCE_AT = 8,
	MESSAGE_HEADER_SIZE = 16,
	SET_HEADER_SIZE = 4,
	TEMPLATE_SET = 2,
	FIRST_TEMPLATE = 256,
};

// The fields that are exported, with the ids and sizes of their elements for IPv4 and IPv6. A kind
// of GALE_U64 stands for any integer.
static const struct ipfix_element {
	const char *name;
	gale_kind kind;
	uint16_t ids[2], sizes[2];
	bool required;
} elements[] = {
	{ "src", GALE_IP, { 8, 27 }, { 4, 16 }, true },
	{ "dst", GALE_IP, { 12, 28 }, { 4, 16 }, true },
	{ "bytes", GALE_U64, { 1, 1 }, { 8, 8 }, true },
	{ "packets", GALE_U64, { 2, 2 }, { 8, 8 }, true },
	{ "first", GALE_TIME, { 152, 152 }, { 8, 8 }, true },
	{ "last", GALE_TIME, { 153, 153 }, { 8, 8 }, true },
	{ "proto", GALE_U64, { 4, 4 }, { 1, 1 } },
	{ "sport", GALE_U64, { 7, 7 }, { 2, 2 } },
	{ "dport", GALE_U64, { 11, 11 }, { 2, 2 } },
	{ "tcp_flags", GALE_U64, { 6, 6 }, { 1, 1 } },
	{ "reason", GALE_TEXT, { 136, 136 }, { 1, 1 } },
	{ "vlan", GALE_U64, { 58, 58 }, { 2, 2 } },
	{ "port", GALE_U64, { 10, 10 }, { 4, 4 } },
	{ "src_mac", GALE_MAC, { 56, 56 }, { 6, 6 } },
	{ "dst_mac", GALE_MAC, { 80, 80 }, { 6, 6 } },
	{ "icmp_type", GALE_U64, { 32, 139 }, { 2, 2 } }, // with icmp_code in the low byte
};

_Static_assert(GALE_COUNT(elements) <= IPFIX_ELEMENTS_MAX,
	       "the encoder has room for every element");

static bool use_field(gale_node *node, const char *name, gale_kind kind, bool required)
{
	const gale_field *field = gale_schema_find(gale_offered(node, 0), name);
	if (!field && required)
		return gale_refuse(node, NULL,
				   "its input has no field \"%s\"; a flow record needs src, dst, "
				   "packets, bytes, first and last",
				   name);
	if (field && (kind == GALE_U64 ? !gale_kind_is_integer(field->kind) : field->kind != kind))
		return gale_refuse(node, NULL, "the field \"%s\" is %s; expected %s", name,
				   gale_kind_name(field->kind),
				   kind == GALE_U64 ? "an integer" : gale_kind_name(kind));
	return !field || gale_use(node, NULL, name);
}

bool ipfix_use_fields(gale_node *node)
{
	for (size_t i = 0; i < GALE_COUNT(elements); i++)
		if (!use_field(node, elements[i].name, elements[i].kind, elements[i].required))
			return false;
	return use_field(node, "icmp_code", GALE_U64, false);
}

void ipfix_encoder_init(struct ipfix_encoder *encoder, const gale_schema *input, uint32_t domain,
			size_t mtu)
{
	*encoder = (struct ipfix_encoder){
		.src = gale_schema_find(input, "src"),
		.dst = gale_schema_find(input, "dst"),
		.icmp_code = gale_schema_find(input, "icmp_code"),
		.domain = domain,
		.mtu = mtu,
	};
	for (size_t i = 0; i < GALE_COUNT(elements); i++) {
		const gale_field *field = gale_schema_find(input, elements[i].name);
		if (!field)
			continue;
		encoder->columns[encoder->count].element = &elements[i];
		encoder->columns[encoder->count++].field = field;
		encoder->record_sizes[0] += elements[i].sizes[0];
		encoder->record_sizes[1] += elements[i].sizes[1];
	}
}

static void store(char *at, uint64_t number, size_t size)
{
	for (; size--; number >>= 8)
		at[size] = (char)number;
}

static unsigned load_16(const char *at)
{
	return (unsigned)(uint8_t)at[0] << 8 | (uint8_t)at[1];
}

static void add_number(gale_buffer *out, uint64_t number, size_t size)
{
	store(gale_buffer_room(out, size), number, size);
	out->size += size;
}

static void add_message_header(const struct ipfix_encoder *encoder, gale_buffer *out)
{
	add_number(out, VERSION, 2);
	add_number(out, 0, 2 + 4); // length and time
	add_number(out, encoder->sequence, 4);
	add_number(out, encoder->domain, 4);
}

static void add_set_header(gale_buffer *out, unsigned id)
{
	add_number(out, id, 2);
	add_number(out, 0, 2);
}

// Fills in the length of the message or set that runs from `start` to the buffer's end.
static void store_length(gale_buffer *out, size_t start)
{
	store(out->data + start + LENGTH_AT, out->size - start, 2);
}

// flowEndReason, from the reason that aggregate gives.
static unsigned end_reason(const gale_text *reason)
{
	enum { IDLE = 1, ACTIVE = 2, FORCED = 4, LACK_OF_RESOURCES = 5 };
	static const struct {
		gale_text name;
		unsigned code;
	} reasons[] = {
		{ { "idle", 4 }, IDLE },
		{ { "max_age", 7 }, ACTIVE },
		{ { "overflow", 8 }, LACK_OF_RESOURCES },
	};
	for (size_t i = 0; i < GALE_COUNT(reasons); i++)
		if (gale_compare(GALE_TEXT, reason, &reasons[i].name) == 0)
			return reasons[i].code;
	return FORCED;
}

static void add_address(gale_buffer *out, const gale_ip *ip, bool v6)
{
	if (v6 && gale_ip_is4(ip))
		gale_buffer_add(out, (char[GALE_IP4_OFFSET]){ [10] = '\xff', '\xff' },
				GALE_IP4_OFFSET);
	else if (v6)
		gale_buffer_add(out, ip->bytes, GALE_IP4_OFFSET);
	gale_buffer_add(out, ip->bytes + GALE_IP4_OFFSET, 4);
}

static uint64_t integer_in(const void *row, const gale_field *field)
{
	return field ? (uint64_t)gale_load_integer(field->kind, gale_field_in(row, field)) : 0;
}

static void add_column(const struct ipfix_encoder *encoder, gale_buffer *out, unsigned column,
		       const void *row, bool v6)
{
	const struct ipfix_element *element = encoder->columns[column].element;
	const gale_field *field = encoder->columns[column].field;
	size_t size = element->sizes[v6];
	if (element->kind == GALE_IP)
		add_address(out, gale_field_in(row, field), v6);
	else if (element->kind == GALE_MAC)
		gale_buffer_add(out, gale_field_in(row, field), size);
	else if (element->kind == GALE_TEXT)
		add_number(out, end_reason(gale_field_in(row, field)), size);
	else if (element->kind == GALE_TIME)
		add_number(out, integer_in(row, field) / GALE_MILLISECOND, size);
	else if (element == &elements[GALE_COUNT(elements) - 1])
		add_number(out, integer_in(row, field) << 8 | integer_in(row, encoder->icmp_code),
			   size);
	else
		add_number(out, integer_in(row, field), size);
}

void ipfix_add_record(struct ipfix_encoder *encoder, gale_buffer *out, const void *row)
{
	bool v6 = !gale_ip_is4(gale_field_in(row, encoder->src)) ||
		  !gale_ip_is4(gale_field_in(row, encoder->dst));
	size_t most = SET_HEADER_SIZE + encoder->record_sizes[v6];
	bool new_message = !out->size || out->size - encoder->message + most > encoder->mtu;
	if (new_message) {
		encoder->message = out->size;
		add_message_header(encoder, out);
	}
	if (new_message || load_16(out->data + encoder->set) != FIRST_TEMPLATE + (unsigned)v6) {
		encoder->set = out->size;
		add_set_header(out, FIRST_TEMPLATE + v6);
	}
	for (unsigned i = 0; i < encoder->count; i++)
		add_column(encoder, out, i, row, v6);
	store_length(out, encoder->set);
	store_length(out, encoder->message);
	encoder->sequence++;
}

void ipfix_add_templates(const struct ipfix_encoder *encoder, gale_buffer *out)
{
	size_t message = out->size;
	add_message_header(encoder, out);
	add_set_header(out, TEMPLATE_SET);
	for (unsigned v6 = 0; v6 < 2; v6++) {
		add_number(out, FIRST_TEMPLATE + v6, 2);
		add_number(out, encoder->count, 2);
		for (unsigned i = 0; i < encoder->count; i++) {
			add_number(out, encoder->columns[i].element->ids[v6], 2);
			add_number(out, encoder->columns[i].element->sizes[v6], 2);
		}
	}
	store_length(out, message + MESSAGE_HEADER_SIZE);
	store_length(out, message);
}

size_t ipfix_message_size(const char *message)
{
	return load_16(message + LENGTH_AT);
}

void ipfix_stamp(char *message, const char *next, gale_time now)
{
	store(message + TIME_AT, (uint64_t)(now.ns / GALE_SECOND), 4);
	memmove(message + SEQUENCE_AT, next + SEQUENCE_AT, 4);
}
