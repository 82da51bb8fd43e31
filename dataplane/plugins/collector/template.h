// SPDX-License-Identifier: BSD-3-Clause
// A template of NetFlow v9 or IPFIX, compiled into the places of the values that Gale reads. Each
// such value has a slot, which several information elements may be able to fill.
#pragma once

#include <endian.h>

#include <gale/packet.h>

enum template_slot {
	SLOT_NONE,
	// The next four are in the order of struct running_totals.
	SLOT_BYTES,
	SLOT_PACKETS,
	SLOT_REVERSE_BYTES,
	SLOT_REVERSE_PACKETS,
	SLOT_SPORT,
	SLOT_DPORT,
	SLOT_PROTO,
	SLOT_FIRST,
	SLOT_LAST,
	SLOT_DURATION,
	SLOT_BOOT_TIME,
	SLOT_TCP_FLAGS,
	SLOT_REVERSE_TCP_FLAGS,
	SLOT_TTL,
	SLOT_TOS,
	SLOT_DSCP,
	SLOT_ICMP4,
	SLOT_ICMP6,
	SLOT_ICMP_TYPE,
	SLOT_ICMP_CODE,
	SLOT_IP_VERSION,
	SLOT_VLAN,
	SLOT_DIRECTION,
	SLOT_SRC_AS,
	SLOT_DST_AS,
	SLOT_DOMAIN,
	SLOT_TEMPLATE,
	// What chooses among sampling rates.
	SLOT_IN_INTERFACE,
	SLOT_OUT_INTERFACE,
	SLOT_SAMPLER,
	// The ways to give a sampling rate.
	SLOT_INTERVAL,
	SLOT_RANDOM_INTERVAL,
	SLOT_PACKET_INTERVAL,
	SLOT_PACKET_SPACE,
	SLOT_SAMPLE_SIZE,
	SLOT_POPULATION,
	SLOT_PROBABILITY,
	// The rest are not numbers.
	SLOT_SRC4,
	SLOT_DST4,
	SLOT_NEXT_HOP4,
	SLOT_SRC6,
	SLOT_DST6,
	SLOT_NEXT_HOP6,
	SLOT_SRC_MAC,
	SLOT_DST_MAC,
	SLOT_FRAME,
	SLOT_IP_HEADER,
	SLOT_COUNT
};

// What the number in a slot stands for.
enum __attribute__((packed)) value_form {
	FORM_PLAIN,
	FORM_TOTAL, // a count since the flow began, and not since its last record
	FORM_UPTIME, // milliseconds since the exporter started, modulo 2^32
	FORM_SECONDS,
	FORM_MILLISECONDS,
	FORM_MICROSECONDS,
	FORM_NTP,
	FORM_BEFORE_EXPORT, // microseconds
};

// Where a value ends in its record. Its size is 0 if the record lacks it.
struct value_place {
	uint16_t end, size;
};

enum { VARIABLE_SIZE = UINT16_MAX, FIRST_TEMPLATE_ID = 256, MAX_TEMPLATE_FIELDS = 1024 };

struct flow_template {
	uint16_t id, field_count;
	uint16_t least_size; // of a record; all have this size unless `variable` is set
	bool variable;
	bool options; // its records describe the exporter, and are no flows
	bool has_rate, has_counts, has_reverse, has_totals, has_packet, has_ip;
	// Each record is one flow of a fixed size and IP version, with its times in milliseconds.
	bool common;
	struct value_place places[SLOT_COUNT]; // if it is variable, only the sizes hold
	enum value_form forms[SLOT_COUNT];
	gale_bytes definition; // as it was sent
	struct template_field {
		uint16_t size;
		uint8_t slot;
	} fields[];
};

// Compiles the template record at the start of `bytes`, and returns the size of that record, or 0
// if it is malformed. Release *made with free(). It is NULL for a record without fields, which is
// padding or a withdrawal; RFC 7011 has a collector ignore those on UDP.
size_t template_compile(gale_bytes bytes, bool ipfix, bool options, struct flow_template **made);
size_t template_memory(const struct flow_template *template);

// Goes through the records of a data set. At least 8 readable bytes must precede the set.
struct record_reader {
	const struct flow_template *template;
	const uint8_t *record, *next, *end;
	bool overrun; // a value of variable size did not fit in the set
	struct value_place places[SLOT_COUNT];
};

void records_begin(struct record_reader *reader, const struct flow_template *template,
		   gale_bytes set);
bool records_measure(struct record_reader *reader); // for records_next

// Returns false at the end of the set. Whatever is too short for a record is padding.
static inline bool records_next(struct record_reader *reader)
{
	reader->record = reader->next;
	if (reader->end - reader->record < reader->template->least_size)
		return false;
	if (reader->template->variable)
		return records_measure(reader);
	reader->next += reader->template->least_size;
	return true;
}

static inline bool record_has(const struct record_reader *reader, enum template_slot slot)
{
	return reader->places[slot].size;
}

// A number is read by loading the word that ends with it. That takes no branch, whichever size the
// exporter chose, and gives 0 if the record lacks the number.
struct number_column {
	ptrdiff_t word;
	uint64_t mask;
};

static inline struct number_column record_column(const struct record_reader *reader,
						 enum template_slot slot)
{
	const struct value_place place = reader->places[slot];
	return (struct number_column){ place.end - (ptrdiff_t)sizeof(uint64_t),
				       place.size ? UINT64_MAX >> (64 - 8 * place.size) : 0 };
}

static inline uint64_t column_number(struct number_column column, const uint8_t *record)
{
	return be64toh(GALE_LOAD(uint64_t, record + column.word)) & column.mask;
}

static inline uint64_t record_number(const struct record_reader *reader, enum template_slot slot)
{
	return column_number(record_column(reader, slot), reader->record);
}

static inline gale_bytes record_bytes(const struct record_reader *reader, enum template_slot slot)
{
	const struct value_place place = reader->places[slot];
	return (gale_bytes){ reader->record + place.end - place.size, place.size };
}
