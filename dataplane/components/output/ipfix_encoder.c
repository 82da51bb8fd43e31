// SPDX-License-Identifier: BSD-3-Clause
// Chooses the forms that nfdump and pmacct both read: times in milliseconds, TCP flags in one byte,
// and no options records.
#include <sys/param.h>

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

enum {
	ENTERPRISE_BIT = 0x8000,
	REVERSE_ENTERPRISE = 29305, // its elements are IANA's for the other direction (RFC 5103)
	VARIABLE_SIZE = UINT16_MAX,
	STRING_MAX = 254, // a longer one would need three bytes for its length
	END_REASON = 136,
	ICMP_TYPE_AND_CODE = 32,
};

// The fields that are exported, with the ids and sizes of their elements for IPv4 and IPv6. A kind
// of GALE_U64 stands for any integer.
static const struct ipfix_element {
	const char *name;
	gale_kind kind;
	uint16_t ids[2], sizes[2];
	bool required;
	enum { IN_ALL, IN_ONE_WAY, IN_BIFLOW, IN_REVERSE } records;
} elements[] = {
	{ "src", GALE_IP, { 8, 27 }, { 4, 16 }, true },
	{ "dst", GALE_IP, { 12, 28 }, { 4, 16 }, true },
	{ "bytes", GALE_U64, { 1, 1 }, { 8, 8 }, true, IN_ONE_WAY },
	{ "packets", GALE_U64, { 2, 2 }, { 8, 8 }, true, IN_ONE_WAY },
	{ "src_bytes", GALE_U64, { 1, 1 }, { 8, 8 }, true, IN_BIFLOW },
	{ "src_packets", GALE_U64, { 2, 2 }, { 8, 8 }, true, IN_BIFLOW },
	{ "dst_bytes", GALE_U64, { 1, 1 }, { 8, 8 }, true, IN_REVERSE },
	{ "dst_packets", GALE_U64, { 2, 2 }, { 8, 8 }, true, IN_REVERSE },
	{ "first", GALE_TIME, { 152, 152 }, { 8, 8 }, true },
	{ "last", GALE_TIME, { 153, 153 }, { 8, 8 }, true },
	{ "proto", GALE_U64, { 4, 4 }, { 1, 1 } },
	{ "sport", GALE_U64, { 7, 7 }, { 2, 2 } },
	{ "dport", GALE_U64, { 11, 11 }, { 2, 2 } },
	{ "tcp_flags", GALE_U64, { 6, 6 }, { 1, 1 }, false, IN_ONE_WAY },
	// nfcapd takes both for the forward flags, and keeps those that come last.
	{ "dst_flags", GALE_U64, { 6, 6 }, { 1, 1 }, false, IN_REVERSE },
	{ "src_flags", GALE_U64, { 6, 6 }, { 1, 1 }, false, IN_BIFLOW },
	{ "reason", GALE_TEXT, { END_REASON, END_REASON }, { 1, 1 } },
	{ "vlan", GALE_U64, { 58, 58 }, { 2, 2 } },
	{ "port", GALE_U64, { 10, 10 }, { 4, 4 } },
	{ "src_mac", GALE_MAC, { 56, 56 }, { 6, 6 } },
	{ "dst_mac", GALE_MAC, { 80, 80 }, { 6, 6 } },
	{ "icmp_type", GALE_U64, { ICMP_TYPE_AND_CODE, 139 }, { 2, 2 } },
	{ "service", GALE_TEXT, { 96, 96 }, { VARIABLE_SIZE, VARIABLE_SIZE }, false, IN_BIFLOW },
	{ "name", GALE_TEXT, { 460, 460 }, { VARIABLE_SIZE, VARIABLE_SIZE }, false, IN_BIFLOW },
};

_Static_assert(GALE_COUNT(elements) <= IPFIX_ELEMENTS_MAX,
	       "the encoder has room for every element");

static bool is_in_records(const struct ipfix_element *element, bool biflow)
{
	return element->records == IN_ALL || biflow == (element->records != IN_ONE_WAY);
}

static bool use_field(gale_node *node, const char *name, gale_kind kind, const char *needed)
{
	const gale_field *field = gale_schema_find(gale_offered(node, 0), name);
	if (!field && needed)
		return gale_refuse(node, NULL, "its input has no field \"%s\"; %s, first and last",
				   name, needed);
	if (field && (kind == GALE_U64 ? !gale_kind_is_integer(field->kind) : field->kind != kind))
		return gale_refuse(node, NULL, "the field \"%s\" is %s; expected %s", name,
				   gale_kind_name(field->kind),
				   kind == GALE_U64 ? "an integer" : gale_kind_name(kind));
	return !field || gale_use(node, NULL, name);
}

bool ipfix_use_fields(gale_node *node, bool biflow)
{
	const char *needed =
		biflow ? "a biflow needs src, dst, src_packets, src_bytes, dst_packets, dst_bytes"
		       : "a flow record needs src, dst, packets, bytes";
	for (const struct ipfix_element *element = elements;
	     element < elements + GALE_COUNT(elements); element++)
		if (is_in_records(element, biflow) && !use_field(node, element->name, element->kind,
								 element->required ? needed : NULL))
			return false;
	return use_field(node, "icmp_code", GALE_U64, NULL);
}

void ipfix_encoder_init(struct ipfix_encoder *encoder, const gale_schema *input, bool biflow,
			uint32_t domain, size_t mtu)
{
	*encoder = (struct ipfix_encoder){
		.src = gale_schema_find(input, "src"),
		.dst = gale_schema_find(input, "dst"),
		.icmp_code = gale_schema_find(input, "icmp_code"),
		.domain = domain,
		.mtu = mtu,
	};
	size_t strings = 0;
	for (size_t i = 0; i < GALE_COUNT(elements); i++) {
		const gale_field *field = gale_schema_find(input, elements[i].name);
		if (!field || !is_in_records(&elements[i], biflow))
			continue;
		encoder->columns[encoder->count].element = &elements[i];
		encoder->columns[encoder->count++].field = field;
		const bool variable = elements[i].sizes[0] == VARIABLE_SIZE;
		strings += variable;
		for (unsigned v6 = 0; v6 < 2; v6++)
			encoder->record_sizes[v6] += variable ? 1 : elements[i].sizes[v6];
	}
	const size_t room = mtu - MESSAGE_HEADER_SIZE - SET_HEADER_SIZE - encoder->record_sizes[1];
	encoder->string_max = strings ? MIN(room / strings, STRING_MAX) : 0;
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

static gale_text string_in(const struct ipfix_encoder *encoder, const void *row,
			   const gale_field *field)
{
	const gale_text *text = gale_field_in(row, field);
	return (gale_text){ text->data, MIN(text->size, encoder->string_max) };
}

// A string must be UTF-8, and a collector may print it as it is. So controls, and bytes that are
// not UTF-8, become question marks.
static void add_string(gale_buffer *out, gale_text text)
{
	add_number(out, text.size, 1);
	char *to = gale_buffer_room(out, text.size);
	for (size_t at = 0, size; at < text.size; at += size) {
		uint32_t code = (uint8_t)text.data[at];
		size = code < 0x80 ? 1 : gale_utf8_decode(text.data + at, text.size - at, &code);
		const bool printable = size && code >= ' ' && (code < 0x7f || code >= 0xa0);
		size = size ?: 1;
		for (size_t i = at; i < at + size; i++)
			to[i] = (char)(printable ? text.data[i] : '?');
	}
	out->size += text.size;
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
	else if (size == VARIABLE_SIZE)
		add_string(out, string_in(encoder, row, field));
	else if (element->ids[0] == END_REASON)
		add_number(out, end_reason(gale_field_in(row, field)), size);
	else if (element->kind == GALE_TIME)
		add_number(out, integer_in(row, field) / GALE_MILLISECOND, size);
	else if (element->ids[0] == ICMP_TYPE_AND_CODE)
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
	for (unsigned i = 0; encoder->string_max && i < encoder->count; i++)
		if (encoder->columns[i].element->sizes[v6] == VARIABLE_SIZE)
			most += string_in(encoder, row, encoder->columns[i].field).size;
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
			const struct ipfix_element *element = encoder->columns[i].element;
			const bool reverse = element->records == IN_REVERSE;
			add_number(out, element->ids[v6] | (reverse ? ENTERPRISE_BIT : 0), 2);
			add_number(out, element->sizes[v6], 2);
			if (reverse)
				add_number(out, REVERSE_ENTERPRISE, 4);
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
