// SPDX-License-Identifier: BSD-3-Clause
// The messages and sets of NetFlow v5, NetFlow v9 (RFC 3954) and IPFIX (RFC 7011).
#include "decoder.h"

enum {
	V5_HEADER_SIZE = 24,
	V9_HEADER_SIZE = 20,
	IPFIX_HEADER_SIZE = 16,
	SET_HEADER_SIZE = 4,
	V5_RATE_BITS = 0x3fff, // the two above them are the mode of sampling
};

// The sets of templates, for version 9 and for IPFIX. That of options templates is the next.
enum { V9_TEMPLATE_SET = 0, IPFIX_TEMPLATE_SET = 2 };

// A record of version 5 is read as if it had this template.
struct flow_template *netflow_v5_template(void)
{
	enum { PADDING = 210 };
	static const uint8_t fields[][2] = {
		{ 8, 4 }, { 12, 4 }, { 15, 4 }, { 10, 2 }, { 14, 2 }, { 2, 4 },
		{ 1, 4 }, { 22, 4 }, { 21, 4 }, { 7, 2 },  { 11, 2 }, { PADDING, 1 },
		{ 6, 1 }, { 4, 1 },  { 5, 1 },  { 16, 2 }, { 17, 2 }, { PADDING, 4 },
	};
	uint16_t words[2 + 2 * GALE_COUNT(fields)] = { htons(FIRST_TEMPLATE_ID),
						       htons(GALE_COUNT(fields)) };
	for (size_t i = 0; i < GALE_COUNT(fields); i++) {
		words[2 + 2 * i] = htons(fields[i][0]);
		words[3 + 2 * i] = htons(fields[i][1]);
	}
	struct flow_template *template;
	template_compile((gale_bytes){ (const uint8_t *)words, sizeof words }, false, false,
			 &template);
	return template;
}

static gale_bytes after(gale_bytes bytes, size_t size)
{
	return (gale_bytes){ bytes.data + size, bytes.size - size };
}

static void read_templates(struct flow_decoder *decoder, struct export_session *session,
			   gale_bytes set, bool options)
{
	for (size_t size; set.size >= SET_HEADER_SIZE; set = after(set, size)) {
		struct flow_template *template;
		size = template_compile(set, session->key.version == IPFIX, options, &template);
		if (size == 0) {
			decoder_count(decoder, session->exporter, COUNT_BAD_TEMPLATE, 1,
				      decoder->now);
			return;
		}
		if (template)
			session_add_template(decoder, session, template);
	}
}

// Counts the records of a set, and learns from them if they are options.
static unsigned read_without_flows(struct flow_decoder *decoder, struct export_session *session,
				   const struct flow_template *template, gale_bytes set)
{
	if (!template->options && !template->variable)
		return set.size / template->least_size;
	struct record_reader reader;
	unsigned count = 0;
	for (records_begin(&reader, template, set); records_next(&reader); count++) {
		if (template->options && template->has_rate)
			sampling_learn(decoder, session, &reader);
		if (template->options && record_has(&reader, SLOT_BOOT_TIME))
			session->kept.boot_ms = (int64_t)record_number(&reader, SLOT_BOOT_TIME);
	}
	return count;
}

// Each time that a set is due, all those of its session are looked at. Rounding keeps that rare.
static int64_t rounded_up(int64_t time)
{
	return time - time % GALE_SECOND + GALE_SECOND;
}

void netflow_read_data(struct flow_decoder *decoder, struct export_message *message,
		       uint16_t template_id, gale_bytes set)
{
	struct export_session *session = message->session;
	const struct flow_template *template = session_template(session, template_id);
	const int64_t deadline = message->times.arrival + decoder->settings->wait;
	const bool expired = decoder->ending || decoder->now >= deadline;
	if (!template) {
		message->sequence.uncounted = message->sequence.ipfix;
		if (expired ||
		    !waiting_add(decoder, message, template_id, set, rounded_up(deadline)))
			decoder_count(decoder, session->exporter, COUNT_NO_TEMPLATE, 1,
				      message->times.arrival);
		return;
	}
	if (template->options) {
		const unsigned count = read_without_flows(decoder, session, template, set);
		message->sequence.count += count;
		message->sequence.options += count;
		return;
	}
	const int64_t until = sampling_awaited(decoder, message, template, set);
	if (until > decoder->now && !expired &&
	    waiting_add(decoder, message, template_id, set,
			until < deadline ? until : rounded_up(deadline))) {
		message->sequence.count += read_without_flows(decoder, session, template, set);
		return;
	}
	message->impatient = until != INT64_MIN;
	session->kept.waited_in_vain |= until == deadline && decoder->now >= deadline;
	message->sequence.count += records_read_flows(decoder, message, template, set);
}

// Zeros may pad a datagram, and they are no set.
static bool has_set(gale_bytes sets)
{
	return sets.size >= SET_HEADER_SIZE && gale_load_be32(sets.data) != 0;
}

static bool sets_fit(gale_bytes sets)
{
	for (size_t size; has_set(sets); sets = after(sets, size)) {
		size = gale_load_be16(sets.data + 2);
		if (size < SET_HEADER_SIZE || size > sets.size)
			return false;
	}
	return true;
}

static void read_sets(struct flow_decoder *decoder, struct export_message *message, gale_bytes sets)
{
	const unsigned templates = message->sequence.ipfix ? IPFIX_TEMPLATE_SET : V9_TEMPLATE_SET;
	for (size_t size; has_set(sets); sets = after(sets, size)) {
		const uint16_t id = gale_load_be16(sets.data);
		size = gale_load_be16(sets.data + 2);
		const gale_bytes set = after((gale_bytes){ sets.data, size }, SET_HEADER_SIZE);
		if (id >= FIRST_TEMPLATE_ID && set.size)
			netflow_read_data(decoder, message, id, set);
		else if (id == templates || id == templates + 1)
			read_templates(decoder, message->session, set, id != templates);
	}
}

struct netflow_header {
	size_t size, message_size;
	uint32_t number, domain;
	struct message_times times;
};

static bool read_header(gale_bytes bytes, uint16_t version, struct netflow_header *header)
{
	const uint8_t *at = bytes.data;
	header->size = version == IPFIX        ? IPFIX_HEADER_SIZE
		       : version == NETFLOW_V9 ? V9_HEADER_SIZE
					       : V5_HEADER_SIZE;
	if (bytes.size < header->size)
		return false;
	if (version == IPFIX) {
		header->message_size = gale_load_be16(at + 2);
		header->times.exported = gale_load_be32(at + 4) * GALE_SECOND;
		header->number = gale_load_be32(at + 8);
		header->domain = gale_load_be32(at + 12);
	} else {
		header->times.uptime = gale_load_be32(at + 4);
		header->times.exported = gale_load_be32(at + 8) * GALE_SECOND;
	}
	if (version == NETFLOW_V9) {
		header->message_size = bytes.size;
		header->number = gale_load_be32(at + 12);
		header->domain = gale_load_be32(at + 16);
	} else if (version == NETFLOW_V5) {
		enum { RECORD_SIZE = 48 };
		header->message_size = header->size + (size_t)RECORD_SIZE * gale_load_be16(at + 2);
		header->times.exported += gale_load_be32(at + 12) % GALE_SECOND;
		header->number = gale_load_be32(at + 16);
		header->domain = gale_load_be16(at + 20); // the type and the id of its engine
	}
	return header->message_size >= header->size && header->message_size <= bytes.size;
}

// Takes one message off the start of `rest`.
static enum collector_count read_message(struct flow_decoder *decoder,
					 const struct export_datagram *datagram, uint16_t version,
					 gale_bytes *rest)
{
	struct netflow_header header = { .times.arrival = datagram->arrival };
	if (!read_header(*rest, version, &header))
		return COUNT_TRUNCATED;
	const gale_bytes whole = { rest->data, header.message_size },
			 body = after(whole, header.size);
	if (version != NETFLOW_V5 && !sets_fit(body))
		return COUNT_BAD_SET;
	*rest = after(*rest, header.message_size);
	struct export_message message;
	if (!message_begin(decoder, &message,
			   (struct session_key){ datagram->sender, header.domain, datagram->port,
						 version },
			   header.times, header.number, whole))
		return COUNT_DATAGRAMS;
	if (version == NETFLOW_V5) {
		const uint32_t rate = gale_load_be16(body.data - 2) & V5_RATE_BITS;
		message.rate = (struct sampling_rate){ rate, rate > 0 };
		message.sequence.count =
			records_read_flows(decoder, &message, decoder->v5_template, body);
	} else {
		read_sets(decoder, &message, body);
	}
	if (version == NETFLOW_V9) {
		message.sequence.count = 1;
		message.sequence.options = 0;
	}
	message_end(decoder, &message);
	return COUNT_DATAGRAMS;
}

enum collector_count netflow_read(struct flow_decoder *decoder,
				  const struct export_datagram *datagram)
{
	gale_bytes rest = datagram->bytes;
	const uint16_t version = gale_load_be16(rest.data);
	enum collector_count fault;
	do
		fault = read_message(decoder, datagram, version, &rest);
	while (fault == COUNT_DATAGRAMS && rest.size >= IPFIX_HEADER_SIZE &&
	       gale_load_be16(rest.data) == version);
	return fault;
}
