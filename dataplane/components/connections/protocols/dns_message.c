// SPDX-License-Identifier: BSD-3-Clause
// The wire format of DNS.
#include "dns_message.h"

#include <arpa/nameser.h>
#include <stdio.h>

#include <gale/value.h>

enum {
	RESPONSE_FLAG = 0x8000,
	TRUNCATED_FLAG = 0x0200,
	POINTER = 0xc0,
	CLASS_MASK = 0x7fff, // multicast DNS uses the top bit as a flag
	LEAST_RECORD_SIZE = 11,
	MOST_POINTERS = 34, // one for each label of a name in ip6.arpa
};

// Reads a name as text into `name`. Returns its size, or 0 if it is malformed or cut short; only
// in the second case does the cursor fail.
static size_t read_name(gale_bytes message, struct wire_cursor *cursor, char name[DNS_NAME_MAX])
{
	struct wire_cursor pointed, *from = cursor;
	size_t size = 0;
	for (unsigned pointers = 0;;) {
		const size_t position = (size_t)(from->data - message.data);
		const uint8_t length = (uint8_t)cursor_number(from, 1);
		if (length >= POINTER) {
			const size_t target =
				(size_t)(length - POINTER) << 8 | cursor_number(from, 1);
			if (from->failed || target < DNS_HEADER_SIZE || target >= position ||
			    ++pointers > MOST_POINTERS)
				return 0;
			pointed = cursor_over(bytes_after(message, target));
			from = &pointed;
			continue;
		}
		if (length > NS_MAXLABEL || size + length >= DNS_NAME_MAX)
			return 0;
		const struct wire_cursor label = cursor_take(from, length);
		if (label.failed)
			return 0;
		if (length == 0)
			break;
		for (size_t i = 0; i < length; i++)
			name[size++] = lower_case(label.data[i]);
		name[size++] = '.';
	}
	if (size)
		return size - 1;
	name[0] = '.';
	return 1;
}

// Passes over a name without following its pointer. Returns false if it is malformed or cut short.
static bool skip_name(struct wire_cursor *cursor)
{
	uint64_t length;
	while ((length = cursor_number(cursor, 1)) > 0 && length <= NS_MAXLABEL)
		cursor_take(cursor, length);
	if (length >= POINTER)
		cursor_take(cursor, 1);
	return !cursor->failed && (length == 0 || length >= POINTER);
}

// Takes a record, and gives its type and data.
static bool take_record(struct wire_cursor *cursor, uint16_t *type, struct wire_cursor *data)
{
	if (!skip_name(cursor))
		return false;
	*type = (uint16_t)cursor_number(cursor, NS_INT16SZ);
	cursor_take(cursor, NS_INT16SZ + NS_INT32SZ); // the class and the time to live
	*data = cursor_vector(cursor, NS_INT16SZ);
	return !cursor->failed;
}

static bool skip_questions(struct wire_cursor *cursor, unsigned count)
{
	while (count-- > 0)
		if (!skip_name(cursor) || cursor_take(cursor, NS_QFIXEDSZ).failed)
			return false;
	return true;
}

// Whether these sections fill the rest of the message exactly.
static bool fills_message(struct wire_cursor cursor, unsigned questions, unsigned records)
{
	if (!skip_questions(&cursor, questions))
		return false;
	uint16_t type;
	for (struct wire_cursor data; records > 0; records--)
		if (!take_record(&cursor, &type, &data))
			return false;
	return cursor.size == 0;
}

static bool is_known_class(unsigned class)
{
	return class == ns_c_in || class == ns_c_chaos || class == ns_c_hs || class == ns_c_none ||
	       class == ns_c_any;
}

enum protocol_match dns_message_match(gale_bytes data, size_t size)
{
	struct wire_cursor cursor = cursor_over(data);
	cursor_take(&cursor, NS_INT16SZ);
	const unsigned flags = (unsigned)cursor_number(&cursor, NS_INT16SZ);
	const unsigned questions = (unsigned)cursor_number(&cursor, NS_INT16SZ);
	unsigned records = 0;
	for (unsigned section = ns_s_an; section < ns_s_max; section++)
		records += (unsigned)cursor_number(&cursor, NS_INT16SZ);
	const unsigned opcode = flags >> 11 & 0xf;
	const bool whole = data.size >= size;
	if (size < DNS_HEADER_SIZE || questions > UINT8_MAX ||
	    (opcode != ns_o_query && opcode != ns_o_notify && opcode != ns_o_update) ||
	    ((size_t)records * LEAST_RECORD_SIZE > size && !(flags & TRUNCATED_FLAG)))
		return MATCH_NO;
	if (cursor.failed)
		return MATCH_NEEDS_MORE;

	// One question of a known class is evidence enough. Multicast DNS has any number of them,
	// and must then be right in every length.
	if (questions != 1 &&
	    (!whole || questions + records == 0 || !fills_message(cursor, questions, records)))
		return MATCH_NO;
	char name[DNS_NAME_MAX];
	const bool has_name = read_name(data, &cursor, name);
	const unsigned type = (unsigned)cursor_number(&cursor, has_name ? NS_INT16SZ : 0);
	const unsigned class = (unsigned)cursor_number(&cursor, has_name ? NS_INT16SZ : 0);
	if (cursor.failed)
		return whole ? MATCH_NO : MATCH_NEEDS_MORE;
	if (type == 0 || !is_known_class(class & CLASS_MASK))
		return MATCH_NO;
	return flags & RESPONSE_FLAG ? MATCH_SERVER : MATCH_CLIENT;
}

// NetBIOS's name service has the same format, and spells each of a name's 16 bytes as two letters
// (RFC 1001, section 14.1). Names are padded with spaces, and the last byte is a kind of service.
static void decode_netbios(struct dns_message *message)
{
	enum { NB = 32, NBSTAT = 33, ENCODED_SIZE = 32 };
	if (message->name_size != ENCODED_SIZE || (message->type != NB && message->type != NBSTAT))
		return;
	char *name = message->name;
	for (size_t i = 0; i < ENCODED_SIZE; i++)
		if (name[i] < 'a' || name[i] > 'p')
			return;
	message->name_size = 1;
	for (size_t i = 0; i < ENCODED_SIZE / 2 - 1; i++) {
		name[i] = lower_case((uint8_t)((name[2 * i] - 'a') << 4 | (name[2 * i + 1] - 'a')));
		if (name[i] != ' ' && name[i] != '\0')
			message->name_size = (uint8_t)(i + 1);
	}
}

bool dns_message_read(gale_bytes data, struct dns_message *message)
{
	if (data.size < DNS_HEADER_SIZE)
		return false;
	const uint16_t flags = gale_load_be16(data.data + 2);
	message->bytes = data;
	message->id = gale_load_be16(data.data);
	message->is_response = flags & RESPONSE_FLAG;
	message->code = flags & 0xf;
	message->questions = gale_load_be16(data.data + 4);
	message->answers = gale_load_be16(data.data + 6);
	struct wire_cursor cursor = cursor_over(bytes_after(data, DNS_HEADER_SIZE));
	message->name_size = message->questions || message->answers
				     ? (uint8_t)read_name(data, &cursor, message->name)
				     : 0;
	message->type = message->name_size ? (uint16_t)cursor_number(&cursor, NS_INT16SZ) : 0;
	decode_netbios(message);
	return true;
}

// Returns false, having written nothing, for a type that has no short form, and for bad data.
static bool format_data(gale_bytes message, uint16_t type, struct wire_cursor data,
			gale_buffer *out)
{
	switch (type) {
	case ns_t_a:
	case ns_t_aaaa: {
		if (data.size != (type == ns_t_a ? NS_INADDRSZ : NS_IN6ADDRSZ))
			return false;
		const gale_ip ip =
			type == ns_t_a ? gale_ip4(data.data) : GALE_LOAD(gale_ip, data.data);
		gale_format_text(out, GALE_IP, &ip);
		return true;
	}
	case ns_t_txt:
		while (data.size) {
			const struct wire_cursor string = cursor_vector(&data, 1);
			gale_buffer_add(out, string.data, string.size);
		}
		return true;
	case ns_t_srv:
		cursor_take(&data, 3 * (size_t)NS_INT16SZ); // the priority, the weight and the port
		break;
	case ns_t_mx:
		cursor_take(&data, NS_INT16SZ); // the preference
		break;
	case ns_t_cname:
	case ns_t_dname:
	case ns_t_ns:
	case ns_t_ptr:
	case ns_t_soa:
		break;
	default:
		return false;
	}
	const size_t size = read_name(message, &data, gale_buffer_room(out, DNS_NAME_MAX));
	out->size += size;
	return size;
}

bool dns_format_answers(const struct dns_message *message, gale_buffer *out, size_t limit)
{
	struct wire_cursor data, cursor = cursor_over(bytes_after(message->bytes, DNS_HEADER_SIZE));
	if (!skip_questions(&cursor, message->questions))
		return !message->answers;
	uint16_t type;
	unsigned i = 0;
	for (; i < message->answers && out->size < limit && take_record(&cursor, &type, &data);
	     i++) {
		if (i > 0)
			gale_buffer_add_char(out, ',');
		if (!format_data(message->bytes, type, data, out)) {
			dns_mnemonic spare;
			const gale_text name = dns_type_name(type, spare);
			gale_buffer_add(out, name.data, name.size);
		}
	}
	const bool whole = i == message->answers && out->size <= limit;
	out->size = MIN(out->size, limit);
	return whole;
}

static gale_text mnemonic(const char *known, const char *prefix, uint16_t number,
			  dns_mnemonic spare)
{
	if (!known)
		snprintf(spare, sizeof(dns_mnemonic), "%s%u", prefix, number);
	return text_of_string(known ?: spare);
}

gale_text dns_type_name(uint16_t type, dns_mnemonic spare)
{
	// clang-format off
	static const char *const names[] = {
		[1] = "A", [2] = "NS", [5] = "CNAME", [6] = "SOA", [10] = "NULL", [12] = "PTR",
		[13] = "HINFO", [15] = "MX", [16] = "TXT", [28] = "AAAA", [29] = "LOC", [32] = "NB",
		[33] = "SRV",
		[35] = "NAPTR", [39] = "DNAME", [43] = "DS", [44] = "SSHFP", [46] = "RRSIG",
		[47] = "NSEC", [48] = "DNSKEY", [50] = "NSEC3", [51] = "NSEC3PARAM", [52] = "TLSA",
		[59] = "CDS", [60] = "CDNSKEY", [64] = "SVCB", [65] = "HTTPS", [99] = "SPF",
		[249] = "TKEY", [251] = "IXFR", [252] = "AXFR", [255] = "ANY", [256] = "URI",
		[257] = "CAA",
	};
	// clang-format on
	if (type == 0)
		return (gale_text){ 0 };
	return mnemonic(type < GALE_COUNT(names) ? names[type] : NULL, "TYPE", type, spare);
}

gale_text dns_code_name(uint8_t code, dns_mnemonic spare)
{
	static const char *const names[] = { "NOERROR", "FORMERR", "SERVFAIL", "NXDOMAIN",
					     "NOTIMP",  "REFUSED", "YXDOMAIN", "YXRRSET",
					     "NXRRSET", "NOTAUTH", "NOTZONE" };
	return mnemonic(code < GALE_COUNT(names) ? names[code] : NULL, "RCODE", code, spare);
}
