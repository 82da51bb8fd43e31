// SPDX-License-Identifier: BSD-3-Clause
// Compiles templates (RFC 3954 and RFC 7011), and measures records of variable size.
#include "template.h"

#include <gale/memory.h>

enum { ENTERPRISE_BIT = 0x8000, REVERSE_ENTERPRISE = 29305, FIELD_SIZE = 4 };

// IANA's information elements. Where several fill one slot, that with the highest rank is read.
static const struct information_element {
	uint8_t slot, rank;
	enum value_form form;
} elements[] = {
	[1] = { SLOT_BYTES, 4 }, // octetDeltaCount
	[231] = { SLOT_BYTES, 3 }, // initiatorOctets
	[85] = { SLOT_BYTES, 2, FORM_TOTAL }, // octetTotalCount
	[23] = { SLOT_BYTES, 1 }, // postOctetDeltaCount
	[352] = { SLOT_BYTES }, // layer2OctetDeltaCount
	[2] = { SLOT_PACKETS, 4 },
	[298] = { SLOT_PACKETS, 3 },
	[86] = { SLOT_PACKETS, 2, FORM_TOTAL },
	[24] = { SLOT_PACKETS, 1 },
	[232] = { SLOT_REVERSE_BYTES, 3 }, // responderOctets
	[299] = { SLOT_REVERSE_PACKETS, 3 },

	[8] = { SLOT_SRC4 },
	[12] = { SLOT_DST4 },
	[27] = { SLOT_SRC6 },
	[28] = { SLOT_DST6 },
	[44] = { SLOT_SRC4 }, // sourceIPv4Prefix, in aggregated records
	[45] = { SLOT_DST4 },
	[7] = { SLOT_SPORT },
	[11] = { SLOT_DPORT },
	[4] = { SLOT_PROTO },
	[60] = { SLOT_IP_VERSION },
	[6] = { SLOT_TCP_FLAGS },
	[192] = { SLOT_TTL, 1 }, // ipTTL
	[52] = { SLOT_TTL }, // minimumTTL
	[5] = { SLOT_TOS },
	[195] = { SLOT_DSCP },
	[32] = { SLOT_ICMP4 },
	[139] = { SLOT_ICMP6 },
	[176] = { SLOT_ICMP_TYPE },
	[177] = { SLOT_ICMP_CODE },
	[178] = { SLOT_ICMP_TYPE },
	[179] = { SLOT_ICMP_CODE },
	[58] = { SLOT_VLAN, 1 },
	[243] = { SLOT_VLAN }, // dot1qVlanId
	[56] = { SLOT_SRC_MAC, 1 },
	[80] = { SLOT_DST_MAC, 1 },
	[81] = { SLOT_SRC_MAC }, // postSourceMacAddress
	[57] = { SLOT_DST_MAC },
	[61] = { SLOT_DIRECTION },
	[10] = { SLOT_IN_INTERFACE },
	[14] = { SLOT_OUT_INTERFACE },
	[16] = { SLOT_SRC_AS },
	[17] = { SLOT_DST_AS },
	[15] = { SLOT_NEXT_HOP4, 1 },
	[62] = { SLOT_NEXT_HOP6, 1 },
	[18] = { SLOT_NEXT_HOP4 }, // BGP's next hop
	[63] = { SLOT_NEXT_HOP6 },
	[315] = { SLOT_FRAME }, // dataLinkFrameSection
	[104] = { SLOT_FRAME }, // layer2packetSectionData
	[313] = { SLOT_IP_HEADER }, // ipHeaderPacketSection

	[156] = { SLOT_FIRST, 6, FORM_NTP }, // flowStartNanoseconds
	[154] = { SLOT_FIRST, 5, FORM_NTP }, // flowStartMicroseconds
	[152] = { SLOT_FIRST, 4, FORM_MILLISECONDS },
	[158] = { SLOT_FIRST, 3, FORM_BEFORE_EXPORT },
	[150] = { SLOT_FIRST, 2, FORM_SECONDS },
	[22] = { SLOT_FIRST, 1, FORM_UPTIME },
	[157] = { SLOT_LAST, 6, FORM_NTP },
	[155] = { SLOT_LAST, 5, FORM_NTP },
	[153] = { SLOT_LAST, 4, FORM_MILLISECONDS },
	[159] = { SLOT_LAST, 3, FORM_BEFORE_EXPORT },
	[151] = { SLOT_LAST, 2, FORM_SECONDS },
	[21] = { SLOT_LAST, 1, FORM_UPTIME },
	[322] = { SLOT_LAST, 0, FORM_SECONDS }, // observationTimeSeconds, and its finer forms
	[323] = { SLOT_LAST, 0, FORM_MILLISECONDS },
	[324] = { SLOT_LAST, 0, FORM_NTP },
	[325] = { SLOT_LAST, 0, FORM_NTP },
	[161] = { SLOT_DURATION, 0, FORM_MILLISECONDS },
	[162] = { SLOT_DURATION, 1, FORM_MICROSECONDS },
	[160] = { SLOT_BOOT_TIME }, // systemInitTimeMilliseconds

	[48] = { SLOT_SAMPLER }, // samplerId
	[302] = { SLOT_SAMPLER }, // selectorId
	[149] = { SLOT_DOMAIN },
	[145] = { SLOT_TEMPLATE },
	[34] = { SLOT_INTERVAL },
	[50] = { SLOT_RANDOM_INTERVAL },
	[305] = { SLOT_PACKET_INTERVAL },
	[306] = { SLOT_PACKET_SPACE },
	[309] = { SLOT_SAMPLE_SIZE },
	[310] = { SLOT_POPULATION },
	[311] = { SLOT_PROBABILITY },
};

static struct information_element element_of(uint16_t id, uint32_t enterprise)
{
	struct information_element element =
		id < GALE_COUNT(elements) ? elements[id] : (struct information_element){ 0 };
	if (enterprise == 0)
		return element;
	// This enterprise has IANA's elements for the other direction of a biflow (RFC 5103).
	element.slot = enterprise != REVERSE_ENTERPRISE ? SLOT_NONE
		       : element.slot == SLOT_BYTES     ? SLOT_REVERSE_BYTES
		       : element.slot == SLOT_PACKETS   ? SLOT_REVERSE_PACKETS
		       : element.slot == SLOT_TCP_FLAGS ? SLOT_REVERSE_TCP_FLAGS
							: SLOT_NONE;
	return element;
}

// NetFlow v9 numbers the scopes of options apart from other fields.
static struct information_element scope_of(uint16_t id)
{
	enum { INTERFACE = 2, TEMPLATE = 5 };
	return (struct information_element){ id == INTERFACE  ? SLOT_IN_INTERFACE
					     : id == TEMPLATE ? SLOT_TEMPLATE
							      : SLOT_NONE };
}

static bool fits(enum template_slot slot, uint16_t size)
{
	if (slot >= SLOT_FRAME)
		return size > 0;
	if (slot >= SLOT_SRC_MAC)
		return size == sizeof(gale_mac);
	if (slot >= SLOT_SRC4)
		return size ==
		       (slot >= SLOT_SRC6 ? sizeof(struct in6_addr) : sizeof(struct in_addr));
	return slot != SLOT_NONE && size > 0 && size <= sizeof(uint64_t);
}

struct template_header {
	size_t size;
	unsigned fields, v9_scopes;
};

static bool read_header(gale_bytes bytes, bool ipfix, bool options, struct template_header *header)
{
	const unsigned second = gale_load_be16(bytes.data + 2);
	*header = (struct template_header){ 4, second };
	if (!options || (ipfix && second == 0) || gale_load_be32(bytes.data) == 0)
		return true;
	header->size = 6;
	if (bytes.size < header->size)
		return false;
	const unsigned third = gale_load_be16(bytes.data + 4);
	if (ipfix)
		return third <= second;
	// Version 9 gives the sizes of the scopes and of the options, where IPFIX counts fields.
	header->v9_scopes = second / FIELD_SIZE;
	header->fields = (second + third) / FIELD_SIZE;
	return second % FIELD_SIZE == 0 && third % FIELD_SIZE == 0;
}

static bool has_any(const struct flow_template *template, enum template_slot first,
		    enum template_slot last)
{
	bool found = false;
	for (enum template_slot slot = first; slot <= last; slot++)
		found |= template->places[slot].size > 0;
	return found;
}

static void summarise(struct flow_template *template)
{
	template->has_rate = has_any(template, SLOT_INTERVAL, SLOT_PROBABILITY);
	template->has_reverse = has_any(template, SLOT_REVERSE_BYTES, SLOT_REVERSE_PACKETS);
	template->has_packet = has_any(template, SLOT_FRAME, SLOT_IP_HEADER);
	template->has_ip = has_any(template, SLOT_SRC4, SLOT_DST6) ||
			   has_any(template, SLOT_SPORT, SLOT_PROTO) ||
			   has_any(template, SLOT_SRC_AS, SLOT_DST_AS);
	for (enum template_slot slot = SLOT_BYTES; slot <= SLOT_REVERSE_PACKETS; slot++)
		template->has_totals |= template->forms[slot] == FORM_TOTAL;
	template->has_counts = has_any(template, SLOT_BYTES, SLOT_REVERSE_PACKETS);

	const bool ipv4 = has_any(template, SLOT_SRC4, SLOT_DST4),
		   ipv6 = has_any(template, SLOT_SRC6, SLOT_DST6);
	const enum value_form time = template->forms[SLOT_FIRST];
	template->common =
		!template->variable && !template->has_reverse && !template->has_totals &&
		!template->has_packet && template->places[SLOT_PROTO].size &&
		(ipv4 ? !ipv6
		      : template->places[SLOT_SRC6].size && template->places[SLOT_DST6].size) &&
		time == template->forms[SLOT_LAST] &&
		(time == FORM_MILLISECONDS || time == FORM_UPTIME);
}

// Returns where the fields end, or 0 if they are malformed.
static size_t read_fields(struct flow_template *template, gale_bytes bytes, bool ipfix,
			  struct template_header header)
{
	uint8_t ranks[SLOT_COUNT] = { 0 };
	struct template_field *chosen[SLOT_COUNT] = { 0 };
	size_t at = header.size, record_size = 0;
	for (unsigned i = 0; i < header.fields; i++) {
		if (bytes.size - at < FIELD_SIZE)
			return 0;
		uint16_t id = gale_load_be16(bytes.data + at);
		const uint16_t size = gale_load_be16(bytes.data + at + 2);
		uint32_t enterprise = 0;
		at += FIELD_SIZE;
		if (ipfix && id & ENTERPRISE_BIT) {
			if (bytes.size - at < sizeof enterprise)
				return 0;
			id &= ~ENTERPRISE_BIT;
			enterprise = gale_load_be32(bytes.data + at);
			at += sizeof enterprise;
		}
		template->fields[i].size = size;
		template->variable |= size == VARIABLE_SIZE;
		record_size += size == VARIABLE_SIZE ? 1 : size;

		const struct information_element element =
			i < header.v9_scopes ? scope_of(id) : element_of(id, enterprise);
		const enum template_slot slot = element.slot;
		if (!fits(slot, size) || (chosen[slot] && element.rank <= ranks[slot]))
			continue;
		if (chosen[slot])
			chosen[slot]->slot = SLOT_NONE;
		chosen[slot] = &template->fields[i];
		chosen[slot]->slot = slot;
		ranks[slot] = element.rank;
		template->places[slot] = (struct value_place){ record_size, size };
		template->forms[slot] = element.form;
	}
	template->least_size = record_size;
	return record_size > 0 && record_size <= UINT16_MAX ? at : 0;
}

static size_t size_with_fields(unsigned count)
{
	return sizeof(struct flow_template) + count * sizeof(struct template_field);
}

size_t template_compile(gale_bytes bytes, bool ipfix, bool options, struct flow_template **made)
{
	struct template_header header;
	*made = NULL;
	if (bytes.size < FIELD_SIZE || !read_header(bytes, ipfix, options, &header))
		return 0;
	if (header.fields == 0)
		return header.size;
	const uint16_t id = gale_load_be16(bytes.data);
	if (id < FIRST_TEMPLATE_ID || header.fields > MAX_TEMPLATE_FIELDS)
		return 0;

	const size_t fixed = size_with_fields(header.fields);
	struct flow_template *template = gale_alloc(1, fixed);
	template->id = id;
	template->field_count = header.fields;
	template->options = options;
	const size_t size = read_fields(template, bytes, ipfix, header);
	if (size == 0) {
		free(template);
		return 0;
	}
	summarise(template);
	*made = template = gale_resize(template, 1, fixed + size);
	template->definition =
		(gale_bytes){ memcpy((char *)template + fixed, bytes.data, size), size };
	return size;
}

size_t template_memory(const struct flow_template *template)
{
	return size_with_fields(template->field_count) + template->definition.size;
}

void records_begin(struct record_reader *reader, const struct flow_template *template,
		   gale_bytes set)
{
	reader->template = template;
	reader->next = set.data;
	reader->end = set.data + set.size;
	reader->overrun = false;
	memcpy(reader->places, template->places, sizeof reader->places);
}

bool records_measure(struct record_reader *reader)
{
	enum { LONG_SIZE = 255 }; // two more bytes have the size
	const struct flow_template *template = reader->template;
	const uint8_t *record = reader->record;
	const size_t room = reader->end - record;
	size_t at = 0;
	reader->overrun = true;
	for (unsigned i = 0; i < template->field_count; i++) {
		const struct template_field field = template->fields[i];
		size_t size = field.size;
		if (size == VARIABLE_SIZE) {
			if (at == room || (record[at] == LONG_SIZE && room - at < 3))
				return false;
			size = record[at] == LONG_SIZE ? gale_load_be16(record + at + 1)
						       : record[at];
			at += record[at] == LONG_SIZE ? 3 : 1;
		}
		if (size > room - at)
			return false;
		at += size;
		reader->places[field.slot] = (struct value_place){ at, size };
	}
	reader->overrun = false;
	reader->next = record + at;
	return true;
}
