// SPDX-License-Identifier: BSD-3-Clause
// The loop from the data records of NetFlow and IPFIX to flows.
#include <gale/packet_inline.h>

#include "decoder.h"

// Stamps are capped here, in the year 2109, so that their sums and differences fit.
#define LATEST_MS (UINT64_C(1) << 42)
#define NTP_EPOCH UINT32_C(2208988800) // 1970 in seconds since 1900
#define NO_TIME INT64_MIN

// What all records of a set share.
struct set_context {
	const struct export_message *message;
	struct flow_exporter *exporter;
	struct message_times times;
	int64_t latest; // a record that ends later than this has wrong stamps
	bool ipfix;
	bool rate_varies; // from record to record
	struct sampling_rate rate; // if it does not
	uint64_t unscaled, unrated;
	struct flow_summary summary;
};

// IPFIX has no uptime in its header. It is known from the time of the exporter's start or, failing
// that, the record is taken to have ended just now.
static uint32_t uptime_at_export(const struct set_context *set, const struct record_reader *reader)
{
	if (!set->ipfix)
		return set->times.uptime;
	const uint64_t boot_ms = record_number(reader, SLOT_BOOT_TIME)
					 ?: (uint64_t)set->message->session->kept.boot_ms;
	if (boot_ms)
		return set->times.exported / GALE_MILLISECOND - boot_ms;
	return record_number(
		reader, reader->template->forms[SLOT_LAST] == FORM_UPTIME ? SLOT_LAST : SLOT_FIRST);
}

// Returns a time by the exporter's clock.
static int64_t time_of(const struct set_context *set, const struct record_reader *reader,
		       enum template_slot slot)
{
	const uint64_t value = record_number(reader, slot);
	const enum value_form form = reader->template->forms[slot];
	if (form == FORM_MILLISECONDS && value)
		return (int64_t)MIN(value, LATEST_MS) * GALE_MILLISECOND;
	if (form == FORM_UPTIME)
		return set->times.exported -
		       (int32_t)(uptime_at_export(set, reader) - (uint32_t)value) *
			       GALE_MILLISECOND;
	if (form == FORM_BEFORE_EXPORT)
		return set->times.exported - (uint32_t)value * GALE_MICROSECOND;
	if (form == FORM_SECONDS && value)
		return (uint32_t)value * GALE_SECOND;
	if (form == FORM_NTP && value)
		return (uint32_t)((value >> 32) - NTP_EPOCH) * GALE_SECOND +
		       (((uint32_t)value * GALE_SECOND + (INT64_C(1) << 31)) >> 32);
	return NO_TIME;
}

static void complete_times(const struct set_context *set, const struct record_reader *reader,
			   int64_t *first, int64_t *last)
{
	const int64_t duration =
		(uint32_t)record_number(reader, SLOT_DURATION) *
		(reader->template->forms[SLOT_DURATION] == FORM_MICROSECONDS ? GALE_MICROSECOND
									     : GALE_MILLISECOND);
	if (*last == NO_TIME)
		*last = *first != NO_TIME && record_has(reader, SLOT_DURATION)
				? *first + duration
				: set->times.arrival - set->times.correction;
	if (*first == NO_TIME)
		*first = *last - duration;
}

static void read_times(const struct set_context *set, const struct record_reader *reader,
		       struct flow_row *flow)
{
	int64_t first = time_of(set, reader, SLOT_FIRST), last = time_of(set, reader, SLOT_LAST);
	if (first == NO_TIME || last == NO_TIME)
		complete_times(set, reader, &first, &last);
	const int64_t correction =
		last > set->latest ? set->times.arrival - last : set->times.correction;
	flow->first.ns = MAX(MIN(first, last) + correction, 0);
	flow->last.ns = MAX(last + correction, 0);
}

static gale_ip address_of(const struct record_reader *reader, bool ipv4, enum template_slot slot4,
			  enum template_slot slot6)
{
	if (ipv4)
		return gale_ip4(&(uint32_t){ htonl(record_number(reader, slot4)) });
	return record_has(reader, slot6) ? GALE_LOAD(gale_ip, record_bytes(reader, slot6).data)
					 : (gale_ip){ 0 };
}

// A template may have addresses of both versions, of which a record fills one pair.
static bool is_ipv4(const struct record_reader *reader)
{
	if (!record_has(reader, SLOT_SRC6) && !record_has(reader, SLOT_DST6))
		return true;
	if (!record_has(reader, SLOT_SRC4) && !record_has(reader, SLOT_DST4))
		return false;
	const uint64_t version = record_number(reader, SLOT_IP_VERSION);
	return version == 4 || (version != 6 && (record_number(reader, SLOT_SRC4) ||
						 record_number(reader, SLOT_DST4)));
}

static uint16_t icmp_of(const struct record_reader *reader, const struct flow_row *flow)
{
	return record_number(reader, SLOT_ICMP4) | record_number(reader, SLOT_ICMP6) |
			       record_number(reader, SLOT_ICMP_TYPE) << 8 |
			       record_number(reader, SLOT_ICMP_CODE)
		       ?: flow->dport ?: flow->sport;
}

static gale_mac mac_of(const struct record_reader *reader, enum template_slot slot)
{
	return record_has(reader, slot) ? GALE_LOAD(gale_mac, record_bytes(reader, slot).data)
					: (gale_mac){ 0 };
}

static void read_details(const struct set_context *set, const struct record_reader *reader,
			 struct flow_row *flow)
{
	flow->tcp_flags = flow->proto == IPPROTO_TCP ? record_number(reader, SLOT_TCP_FLAGS) : 0;
	flow->ttl = record_number(reader, SLOT_TTL);
	flow->dscp =
		(record_number(reader, SLOT_DSCP) ?: record_number(reader, SLOT_TOS) >> 2) & 0x3f;
	flow->egress = record_number(reader, SLOT_DIRECTION) == 1;
	flow->exporter = set->exporter->address;
	const bool hop4 = record_number(reader, SLOT_NEXT_HOP4) ||
			  (flow->ip_version == 4 && !record_has(reader, SLOT_NEXT_HOP6));
	flow->next_hop = address_of(reader, hop4, SLOT_NEXT_HOP4, SLOT_NEXT_HOP6);
	flow->domain = set->message->session->key.domain;
	flow->in_interface = record_number(reader, SLOT_IN_INTERFACE);
	flow->out_interface = record_number(reader, SLOT_OUT_INTERFACE);
	flow->src_as = record_number(reader, SLOT_SRC_AS);
	flow->dst_as = record_number(reader, SLOT_DST_AS);
	flow->vlan = record_number(reader, SLOT_VLAN) & 0xfff;
	flow->icmp_type = flow->icmp_code = 0;
	flow->src_mac = mac_of(reader, SLOT_SRC_MAC);
	flow->dst_mac = mac_of(reader, SLOT_DST_MAC);
	if (!gale_proto_has_ports(flow->proto) && record_has(reader, SLOT_PROTO))
		flow_settle_ports(flow, icmp_of(reader, flow));
}

static void read_flow(const struct set_context *set, const struct record_reader *reader,
		      struct flow_row *flow)
{
	const bool ipv4 = is_ipv4(reader);
	flow->src = address_of(reader, ipv4, SLOT_SRC4, SLOT_SRC6);
	flow->dst = address_of(reader, ipv4, SLOT_DST4, SLOT_DST6);
	flow->sport = record_number(reader, SLOT_SPORT);
	flow->dport = record_number(reader, SLOT_DPORT);
	flow->proto = record_number(reader, SLOT_PROTO);
	flow->bytes = record_number(reader, SLOT_BYTES);
	flow->packets = record_number(reader, SLOT_PACKETS);
	flow->ip_version = ipv4 ? 4 : 6;
	read_times(set, reader, flow);
	read_details(set, reader, flow);
}

static struct sampling_rate rate_of(struct set_context *set, const struct record_reader *reader)
{
	const struct export_message *message = set->message;
	struct sampling_rate rate =
		reader->template->has_rate ? sampling_in_record(reader) : message->rate;
	if (!rate.size && set->exporter->rate_count)
		rate = sampling_announced(message, reader);
	if (!rate.size && !set->exporter->override_rate && !set->exporter->default_rate)
		++*(sampling_is_expected(message->session, reader) ? &set->unscaled
								   : &set->unrated);
	return sampling_choose(set->exporter, rate);
}

// For a record that holds the start of a sampled packet (PSAMP). Its own counts take precedence.
static bool read_packet(const struct record_reader *reader, struct flow_row *flow)
{
	const bool ethernet = record_has(reader, SLOT_FRAME);
	const gale_bytes bytes = record_bytes(reader, ethernet ? SLOT_FRAME : SLOT_IP_HEADER);
	const uint64_t own_bytes = flow->bytes, own_packets = flow->packets;
	if (!flow_read_frame(
		    flow,
		    &(gale_frame){ bytes.data, .captured = bytes.size, .wire = UINT32_MAX >> 8,
				   .link = ethernet ? GALE_LINK_ETHERNET : GALE_LINK_RAW }))
		return false;
	if (own_bytes && own_packets) {
		flow->bytes = own_bytes;
		flow->packets = own_packets;
	}
	return true;
}

#define SWAP(a, b)                                                                                 \
	do {                                                                                       \
		const __auto_type swapped = (a);                                                   \
		(a) = (b);                                                                         \
		(b) = swapped;                                                                     \
	} while (0)

static void turn_around(struct flow_row *flow, const struct record_reader *reader)
{
	SWAP(flow->src, flow->dst);
	SWAP(flow->sport, flow->dport);
	SWAP(flow->in_interface, flow->out_interface);
	SWAP(flow->src_as, flow->dst_as);
	SWAP(flow->src_mac, flow->dst_mac);
	flow->tcp_flags = record_number(reader, SLOT_REVERSE_TCP_FLAGS);
	flow->ttl = flow->icmp_type = flow->icmp_code = 0;
	flow->next_hop = flow->ip_version == 4 ? gale_ip4(&(uint32_t){ 0 }) : (gale_ip){ 0 };
}

// The general path, which also takes packets, running totals and biflows.
static void read_any_record(struct flow_decoder *decoder, struct set_context *set,
			    const struct record_reader *reader)
{
	const struct flow_template *template = reader->template;
	struct flow_row flow = { 0 };
	read_flow(set, reader, &flow);
	const bool has_addresses = record_has(reader, SLOT_SRC4) || record_has(reader, SLOT_SRC6);
	if (template->has_packet && !has_addresses ? !read_packet(reader, &flow)
						   : !template->has_ip) {
		decoder_count(decoder, set->exporter, COUNT_NON_IP, 1, decoder->now);
		return;
	}
	if (!template->has_counts && !template->has_packet) {
		decoder_count(decoder, set->exporter, COUNT_NO_COUNTS, 1, decoder->now);
		return;
	}
	if (template->has_packet && !flow.bytes && !flow.packets)
		read_packet(reader, &flow);
	uint64_t counts[] = { flow.bytes, flow.packets, record_number(reader, SLOT_REVERSE_BYTES),
			      record_number(reader, SLOT_REVERSE_PACKETS) };
	if (template->has_totals)
		running_subtract(decoder, set->message->session, reader, &flow, counts);
	const struct sampling_rate rate = set->rate_varies ? rate_of(set, reader) : set->rate;
	const bool has_reverse = counts[2] || counts[3];
	for (const uint64_t *count = counts; count <= counts + (has_reverse ? 2 : 0); count += 2) {
		if (count > counts)
			turn_around(&flow, reader);
		flow.bytes = count[0];
		flow.packets = count[1];
		if ((flow.bytes || flow.packets || !has_reverse) &&
		    flow_scale(decoder, set->exporter, &flow, rate)) {
			flow_admit(&flow, decoder->watermark, &set->summary);
			*decoder_room(decoder, 1) = flow;
			decoder->flow_count++;
		}
	}
}

// The hot loop, for a common template. It leaves to the general path each record whose times or
// counts need care, by stopping before it.
GALE_ALWAYS_INLINE void read_common(struct flow_decoder *decoder, struct set_context *set,
				    struct record_reader *reader, bool ipv4)
{
	const struct number_column src = record_column(reader, SLOT_SRC4),
				   dst = record_column(reader, SLOT_DST4),
				   sport = record_column(reader, SLOT_SPORT),
				   dport = record_column(reader, SLOT_DPORT),
				   proto = record_column(reader, SLOT_PROTO),
				   bytes = record_column(reader, SLOT_BYTES),
				   packets = record_column(reader, SLOT_PACKETS),
				   first = record_column(reader, SLOT_FIRST),
				   last = record_column(reader, SLOT_LAST);
	const size_t size = reader->template->least_size;
	const size_t src6 = reader->places[SLOT_SRC6].end - sizeof(gale_ip),
		     dst6 = reader->places[SLOT_DST6].end - sizeof(gale_ip);
	// Either form of time is a number of milliseconds from `origin`, which is the time of
	// export.
	const bool wraps = reader->template->forms[SLOT_FIRST] == FORM_UPTIME;
	const uint64_t origin_ms = wraps ? uptime_at_export(set, reader)
					 : (uint64_t)set->times.exported / GALE_MILLISECOND;
	const int64_t origin = set->times.exported + set->times.correction;
	const int64_t latest = set->latest + set->times.correction, watermark = decoder->watermark;
	const struct sampling_rate rate = set->rate;
	const bool details = decoder->details;
	const gale_ip base = gale_ip4(&(uint32_t){ 0 });

	struct flow_row *restrict flow = decoder_room(decoder, (reader->end - reader->next) / size);
	struct flow_summary summary = set->summary;
	const uint8_t *record = reader->next;
	for (const uint8_t *const end = reader->end - size; record <= end; record += size, flow++) {
		const uint64_t first_ms = column_number(first, record) - origin_ms,
			       last_ms = column_number(last, record) - origin_ms;
		const int64_t from = origin + (int32_t)first_ms * GALE_MILLISECOND,
			      to = origin + (int32_t)last_ms * GALE_MILLISECOND;
		const uint64_t own_bytes = column_number(bytes, record),
			       own_packets = column_number(packets, record);
		const bool far =
			!wraps && ((first_ms - INT32_MIN) | (last_ms - INT32_MIN)) > UINT32_MAX;
		if (__builtin_expect(far | (from < 0) | (from > to) | (to > latest) |
					     ((own_bytes | own_packets) - 1 >= UINT32_MAX),
				     0))
			break;
		if (ipv4) {
			flow->src = flow->dst = base;
			memcpy(flow->src.bytes + GALE_IP4_OFFSET,
			       &(uint32_t){ htonl(column_number(src, record)) }, sizeof(uint32_t));
			memcpy(flow->dst.bytes + GALE_IP4_OFFSET,
			       &(uint32_t){ htonl(column_number(dst, record)) }, sizeof(uint32_t));
		} else {
			memcpy(&flow->src, record + src6, sizeof(gale_ip));
			memcpy(&flow->dst, record + dst6, sizeof(gale_ip));
		}
		flow->sport = column_number(sport, record);
		flow->dport = column_number(dport, record);
		flow->proto = column_number(proto, record);
		flow->first.ns = from;
		flow->last.ns = to;
		flow->ip_version = ipv4 ? 4 : 6;
		flow->bytes = own_bytes * rate.population;
		flow->packets = own_packets * rate.population;
		flow->sampling_rate = rate.population;
		flow->sampled = rate.population > 1;
		flow_admit(flow, watermark, &summary);
		if (!details && gale_proto_has_ports(flow->proto))
			continue;
		reader->record = record;
		read_details(set, reader, flow);
	}
	set->summary = summary;
	reader->next = record;
	decoder->flow_count = flow - decoder->flows;
}

// Returns how many records it took.
static size_t read_common_records(struct flow_decoder *decoder, struct set_context *set,
				  struct record_reader *reader)
{
	const size_t before = decoder->flow_count;
	if (record_has(reader, SLOT_SRC6))
		read_common(decoder, set, reader, false);
	else
		read_common(decoder, set, reader, true);
	return decoder->flow_count - before;
}

static bool is_common(const struct set_context *set, const struct record_reader *reader)
{
	const bool knows_uptime = !set->ipfix || (set->message->session->kept.boot_ms &&
						  !record_has(reader, SLOT_BOOT_TIME));
	return reader->template->common && !set->rate_varies && set->rate.size == 1 &&
	       set->rate.population <= UINT16_MAX &&
	       (knows_uptime || reader->template->forms[SLOT_FIRST] != FORM_UPTIME);
}

unsigned records_read_flows(struct flow_decoder *decoder, const struct export_message *message,
			    const struct flow_template *template, gale_bytes bytes)
{
	struct export_session *session = message->session;
	const struct message_times times = message->times;
	struct set_context set = {
		.message = message,
		.exporter = session->exporter,
		.times = times,
		.latest = times.arrival + decoder->settings->max_skew - times.correction,
		.ipfix = session->key.version == IPFIX,
		.summary = FLOW_SUMMARY_EMPTY,
	};
	struct record_reader reader;
	records_begin(&reader, template, bytes);
	set.rate_varies = sampling_may_vary(session, &reader);
	if (!set.rate_varies && records_next(&reader))
		set.rate = rate_of(&set, &reader);
	reader.record = reader.next = bytes.data;

	const size_t first = decoder->flow_count;
	const bool common = is_common(&set, &reader);
	unsigned count = 0;
	for (;; count++) {
		if (common)
			count += read_common_records(decoder, &set, &reader);
		if (!records_next(&reader))
			break;
		read_any_record(decoder, &set, &reader);
	}
	decoder_note_flows(decoder, message, decoder->flow_count - first, &set.summary);

	const unsigned weight = set.rate_varies ? 1 : count;
	session->kept.unrated += set.unrated * weight;
	if (set.unscaled)
		decoder_count(decoder, set.exporter, COUNT_UNSCALED, set.unscaled * weight,
			      times.arrival);
	if (reader.overrun)
		decoder_count(decoder, set.exporter, COUNT_BAD_RECORD, 1, times.arrival);
	return count;
}
