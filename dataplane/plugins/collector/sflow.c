// SPDX-License-Identifier: BSD-3-Clause
// Reads the flow samples of sFlow version 5 (sflow.org/sflow_version_5.txt). Each is one packet,
// seen when its datagram arrived. Counter samples and notices of discards are passed over.
#include "decoder.h"

enum { FLOW_SAMPLE = 1, EXPANDED_FLOW_SAMPLE = 3 };

enum {
	RAW_HEADER = 1,
	SAMPLED_IPV4 = 3,
	SAMPLED_IPV6 = 4,
	EXTENDED_SWITCH = 1001,
	EXTENDED_ROUTER = 1002,
	EXTENDED_GATEWAY = 1003,
};

enum { ADDRESS_UNKNOWN, ADDRESS_IPV4, ADDRESS_IPV6 };
enum { WORD = 4, INTERNAL_INTERFACE = 0x3fffffff };

// Reads XDR. Once something does not fit, all further values are zero.
struct xdr {
	const uint8_t *at, *end;
	bool overrun;
};

static struct xdr take(struct xdr *xdr, size_t size)
{
	const size_t left = xdr->end - xdr->at;
	if (size > left) {
		*xdr = (struct xdr){ xdr->end, xdr->end, true };
		return *xdr;
	}
	const struct xdr taken = { xdr->at, xdr->at + size };
	xdr->at += MIN(roundup(size, WORD), left);
	return taken;
}

static uint32_t take_word(struct xdr *xdr)
{
	const struct xdr word = take(xdr, WORD);
	return word.overrun ? 0 : gale_load_be32(word.at);
}

static struct xdr take_opaque(struct xdr *xdr)
{
	const uint32_t size = take_word(xdr);
	return xdr->overrun ? *xdr : take(xdr, size);
}

static gale_ip take_ip(struct xdr *xdr, bool ipv4)
{
	const struct xdr bytes = take(xdr, ipv4 ? WORD : sizeof(gale_ip));
	return bytes.overrun ? (gale_ip){ 0 }
	       : ipv4        ? gale_ip4(bytes.at)
			     : GALE_LOAD(gale_ip, bytes.at);
}

static gale_ip take_address(struct xdr *xdr)
{
	const uint32_t type = take_word(xdr);
	if (type > ADDRESS_IPV6)
		take(xdr, SIZE_MAX);
	return type == ADDRESS_UNKNOWN ? (gale_ip){ 0 } : take_ip(xdr, type == ADDRESS_IPV4);
}

static bool is_unspecified(const gale_ip *address)
{
	return gale_ip_to_number(address) == 0;
}

static gale_link_layer link_of(uint32_t protocol)
{
	enum { ETHERNET = 1, FDDI = 4, PPP = 7, IPV4 = 11, IPV6 = 12, IEEE80211 = 15 };
	static const struct {
		uint32_t protocol;
		gale_link_layer link;
	} links[] = { { ETHERNET, GALE_LINK_ETHERNET }, { IPV4, GALE_LINK_IPV4 },
		      { IPV6, GALE_LINK_IPV6 },         { PPP, GALE_LINK_PPP },
		      { FDDI, GALE_LINK_FDDI },         { IEEE80211, GALE_LINK_WLAN } };
	for (size_t i = 0; i < GALE_COUNT(links); i++)
		if (links[i].protocol == protocol)
			return links[i].link;
	return GALE_LINK_OTHER;
}

static void read_raw_header(struct xdr *record, struct flow_row *flow)
{
	const gale_link_layer link = link_of(take_word(record));
	const uint32_t length = take_word(record);
	take_word(record); // the bytes that were stripped
	const struct xdr header = take_opaque(record);
	const uint32_t captured = header.end - header.at;
	if (link != GALE_LINK_OTHER && !record->overrun)
		flow_read_frame(flow, &(gale_frame){ header.at, .captured = captured,
						     .wire = MAX(length, captured), .link = link });
}

// An agent may send the fields of a packet in place of its header.
static void read_sampled_ip(struct xdr *record, struct flow_row *flow, bool ipv4)
{
	flow->bytes = take_word(record);
	flow->proto = take_word(record);
	flow->src = take_ip(record, ipv4);
	flow->dst = take_ip(record, ipv4);
	flow->sport = take_word(record);
	flow->dport = take_word(record);
	flow->tcp_flags = take_word(record);
	flow->dscp = (uint8_t)take_word(record) >> 2;
	flow->ip_version = ipv4 ? 4 : 6;
	flow->packets = 1;
	if (!gale_proto_has_ports(flow->proto))
		flow_settle_ports(flow, flow->sport << 8 | (uint8_t)flow->dport);
}

static void read_gateway(struct xdr *record, struct flow_row *flow)
{
	const gale_ip next_hop = take_address(record);
	if (is_unspecified(&flow->next_hop))
		flow->next_hop = next_hop;
	flow->dst_as = take_word(record); // the router's own, which holds if the path is empty
	flow->src_as = take_word(record);
	take_word(record); // the source's peer
	for (uint32_t segments = take_word(record); segments && !record->overrun; segments--) {
		take_word(record); // whether it is ordered
		const uint32_t count = take_word(record);
		const struct xdr path = take(record, (size_t)count * WORD);
		if (count && !path.overrun)
			flow->dst_as = gale_load_be32(path.end - WORD);
	}
}

// Returns false if a record is malformed.
static bool read_records(struct xdr *sample, struct flow_row *flow)
{
	for (uint32_t count = take_word(sample); count && !sample->overrun; count--) {
		const uint32_t format = take_word(sample);
		struct xdr record = take_opaque(sample);
		if (format == RAW_HEADER)
			read_raw_header(&record, flow);
		else if ((format == SAMPLED_IPV4 || format == SAMPLED_IPV6) && !flow->packets)
			read_sampled_ip(&record, flow, format == SAMPLED_IPV4);
		else if (format == EXTENDED_SWITCH && !flow->vlan)
			flow->vlan = take_word(&record) & 0xfff;
		else if (format == EXTENDED_ROUTER)
			flow->next_hop = take_address(&record);
		else if (format == EXTENDED_GATEWAY)
			read_gateway(&record, flow);
		if (record.overrun && format < EXTENDED_SWITCH)
			return false;
	}
	return !sample->overrun;
}

// An interface is 0 unless it is a single one: a packet may be discarded, or leave on several.
static uint32_t take_interface(struct xdr *sample, bool expanded)
{
	const uint32_t first = take_word(sample);
	const uint32_t format = expanded ? first : first >> 30;
	const uint32_t index = expanded ? take_word(sample) : first;
	return format || index == INTERNAL_INTERFACE ? 0 : index;
}

// Each source counts the samples that it has had no resources for.
static void follow_drops(struct flow_decoder *decoder, struct export_session *session,
			 uint64_t source, uint32_t drops)
{
	struct scoped_rate *entry = session_rate(session, SCOPE_SFLOW_SOURCE, source);
	if (entry && drops > entry->drops)
		decoder_count(decoder, session->exporter, COUNT_LOST_SAMPLES, drops - entry->drops,
			      session->kept.sequence.previous.arrival ?: decoder->now);
	if (!entry && session->exporter->rate_count < MAX_RATES)
		entry = session_add_rate(decoder, session, SCOPE_SFLOW_SOURCE, source);
	// A datagram that was overtaken has an older count, and an agent that restarted has none.
	if (entry && (drops > entry->drops || drops == 0))
		entry->drops = drops;
}

static void read_flow_sample(struct flow_decoder *decoder, const struct export_message *message,
			     struct xdr *sample, bool expanded, struct flow_summary *summary)
{
	enum { INDEX_BITS = 24 };
	struct flow_exporter *exporter = message->session->exporter;
	take_word(sample); // its number among those of its source
	const uint64_t source = expanded ? (uint64_t)take_word(sample) << INDEX_BITS : 0;
	const uint64_t source_id = source + take_word(sample);
	const uint32_t rate = take_word(sample);
	take_word(sample); // the packets that it could have been drawn from
	const uint32_t drops = take_word(sample);
	struct flow_row *flow = decoder_room(decoder, 1);
	*flow = (struct flow_row){
		.first = { message->times.arrival },
		.last = { message->times.arrival },
		.exporter = exporter->address,
		.domain = message->session->key.domain,
	};
	flow->in_interface = take_interface(sample, expanded);
	flow->out_interface = take_interface(sample, expanded);
	// A source of type 0 is an interface, which sampled the packet on its way in or out.
	flow->egress =
		source_id && source_id == flow->out_interface && source_id != flow->in_interface;
	if (!read_records(sample, flow)) {
		decoder_count(decoder, exporter, COUNT_BAD_RECORD, 1, decoder->now);
		return;
	}
	follow_drops(decoder, message->session, source_id, drops);
	if (flow->ip_version == 4 && is_unspecified(&flow->next_hop))
		flow->next_hop = gale_ip4(&(uint32_t){ 0 });
	if (!flow->packets)
		decoder_count(decoder, exporter, COUNT_NON_IP, 1, decoder->now);
	else if (flow_scale(decoder, exporter, flow,
			    sampling_choose(exporter, (struct sampling_rate){ rate, rate > 0 })))
		flow_admit(&decoder->flows[decoder->flow_count++], decoder->watermark, summary);
}

static bool samples_fit(struct xdr xdr, uint32_t count)
{
	for (; count && !xdr.overrun; count--) {
		take_word(&xdr);
		take_opaque(&xdr);
	}
	return !xdr.overrun;
}

enum collector_count sflow_read(struct flow_decoder *decoder,
				const struct export_datagram *datagram)
{
	struct xdr xdr = { datagram->bytes.data, datagram->bytes.data + datagram->bytes.size };
	take_word(&xdr); // the version
	const gale_ip agent = take_address(&xdr);
	const struct session_key key = { is_unspecified(&agent) ? datagram->sender : agent,
					 take_word(&xdr), datagram->port, SFLOW };
	const uint32_t number = take_word(&xdr);
	const uint32_t uptime = take_word(&xdr);
	const uint32_t count = take_word(&xdr);
	if (!samples_fit(xdr, count))
		return COUNT_TRUNCATED;
	struct export_message message;
	if (!message_begin(decoder, &message, key,
			   (struct message_times){ datagram->arrival, datagram->arrival,
						   .uptime = uptime },
			   number, datagram->bytes))
		return COUNT_DATAGRAMS;
	const size_t first = decoder->flow_count;
	struct flow_summary summary = FLOW_SUMMARY_EMPTY;
	for (uint32_t i = 0; i < count; i++) {
		const uint32_t format = take_word(&xdr);
		struct xdr sample = take_opaque(&xdr);
		if (format == FLOW_SAMPLE || format == EXPANDED_FLOW_SAMPLE)
			read_flow_sample(decoder, &message, &sample, format == EXPANDED_FLOW_SAMPLE,
					 &summary);
	}
	decoder_note_flows(decoder, &message, decoder->flow_count - first, &summary);
	message.sequence.count = 1;
	message_end(decoder, &message);
	return COUNT_DATAGRAMS;
}
