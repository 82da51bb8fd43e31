// SPDX-License-Identifier: BSD-3-Clause
// Filters run in libpcap's interpreter: rte_bpf_convert mistranslates loads at a variable offset.
#include <ctype.h>
#include <netinet/ip6.h>
#include <stdlib.h>
#include <string.h>

#include <gale/bpf.h>
#include <gale/memory.h>

#include "dataplane/packet/filter_program.h"

// The expression, compiled for one link layer.
struct filter_for_link {
	struct filter_program usual;
	struct filter_program by_key; // takes ports and protocol from the key; may be empty
	char *error;
};

enum filter_words {
	NAMES_LINK_LAYER = 1,
	NAMES_INTERFACE = 2, // or the direction
	NAMES_GENEVE = 4, // the tests that follow it are of the packet inside
};

struct gale_packet_filter {
	unsigned words; // a set of filter_words
	bool reads_payload;
	// Without any of those words, only GALE_LINK_RAW is compiled.
	struct filter_for_link links[GALE_LINK_OTHER + 1];
};

static bool is_word(const char *word, size_t size, const char *known)
{
	return strlen(known) == size && memcmp(word, known, size) == 0;
}

static unsigned classify_word(const char *word, size_t size)
{
	static const char *const link_words[] = { "ether",   "link",      "vlan",      "mpls",
						  "pppoes",  "pppoed",    "ppp",       "llc",
						  "gateway", "broadcast", "multicast", "wlan",
						  "radio",   "type",      "subtype",   "dir",
						  "on",      "ifname",    "rnr",       "rulenum",
						  "reason",  "action" };
	for (size_t i = 0; i < GALE_COUNT(link_words); i++)
		if (is_word(word, size, link_words[i]))
			return NAMES_LINK_LAYER;
	if (is_word(word, size, "inbound") || is_word(word, size, "outbound") ||
	    is_word(word, size, "ifindex"))
		return NAMES_INTERFACE;
	return is_word(word, size, "geneve") ? NAMES_LINK_LAYER | NAMES_GENEVE : 0;
}

// Trying to compile for raw IP would not tell: libpcap accepts some of these words there too, with
// another meaning.
static unsigned find_words(const char *expression)
{
	unsigned words = 0;
	bool after_ip = false; // `ip multicast` is about the IP address
	for (const char *word = expression; *word;) {
		size_t size = 0;
		while (isalnum((unsigned char)word[size]) ||
		       (word[size] && strchr("._-", word[size])))
			size++;
		if (!after_ip)
			words |= classify_word(word, size);
		if (!isspace((unsigned char)*word))
			after_ip = is_word(word, size, "ip") || is_word(word, size, "ip6");
		word += size ? size : 1;
	}
	return words;
}

static bool compile(gale_packet_filter *filter, gale_link_layer link, const char *expression)
{
	struct filter_for_link *own = &filter->links[link];
	pcap_t *pcap = pcap_open_dead(pcap_datalink_name_to_val(gale_link_describe(link)->name),
				      UINT16_MAX);
	// The optimiser refuses an expression that matches nothing, as `arp` does on IP packets.
	const bool ok = pcap_compile(pcap, &own->by_key.bpf, expression, 0, 0) == 0 &&
			(pcap_compile(pcap, &own->usual.bpf, expression, 1, 0) == 0 ||
			 pcap_compile(pcap, &own->usual.bpf, expression, 0, 0) == 0);
	if (!ok)
		own->error = gale_strdup(pcap_geterr(pcap));
	pcap_close(pcap);

	filter_find_port_loads(&own->by_key);
	if (!ok || !own->by_key.load_count || filter->words & NAMES_GENEVE)
		filter_program_release(&own->by_key);
	filter_find_ancillary_loads(&own->by_key);
	filter_find_ancillary_loads(&own->usual);
	return ok;
}

gale_packet_filter *gale_packet_filter_new(const char *expression, char **error)
{
	gale_packet_filter *filter = gale_alloc(1, sizeof *filter);
	filter->words = find_words(expression);
	// Only brackets and these words lead libpcap beyond the ports.
	filter->reads_payload = strchr(expression, '[') || strstr(expression, "protochain") ||
				strstr(expression, "geneve") || strstr(expression, "vxlan");
	bool ok = compile(filter, GALE_LINK_RAW, expression);
	for (gale_link_layer link = 0; filter->words && link < GALE_LINK_OTHER; link++)
		if (link != GALE_LINK_RAW)
			ok |= compile(filter, link, expression);
	if (ok)
		return filter;
	*error = gale_strdup(
		filter->links[filter->words ? GALE_LINK_ETHERNET : GALE_LINK_RAW].error);
	gale_packet_filter_free(filter);
	return NULL;
}

void gale_packet_filter_free(gale_packet_filter *filter)
{
	for (gale_link_layer link = 0; filter && link <= GALE_LINK_OTHER; link++) {
		filter_program_release(&filter->links[link].usual);
		filter_program_release(&filter->links[link].by_key);
		free(filter->links[link].error);
	}
	free(filter);
}

bool gale_packet_filter_reads_payload(const gale_packet_filter *filter)
{
	return filter->reads_payload;
}

// A port tells the direction and the interface, but in a capture only the link header can.
static bool sees_frame(const gale_packet_filter *filter, const gale_frame *frame)
{
	return filter->words &&
	       (filter->words & NAMES_LINK_LAYER || frame->direction == GALE_DIRECTION_UNKNOWN);
}

static const struct filter_for_link *compiled_for(const gale_packet_filter *filter,
						  const gale_frame *frame)
{
	return &filter->links[sees_frame(filter, frame) ? frame->link : GALE_LINK_RAW];
}

static bool run_from(const struct filter_program *program, const gale_frame *frame,
		     const uint8_t *start)
{
	return bpf_filter(program->bpf.bf_insns, start, frame->wire,
			  frame->captured - (uint32_t)(start - frame->data));
}

// This is kept out of line, so that the usual filter costs only a jump to the interpreter.
static __attribute__((noinline)) bool match_with_words(const gale_packet_filter *filter,
						       const gale_frame *frame, const uint8_t *ip)
{
	static const gale_flow_key no_key;
	const struct filter_program *program = &compiled_for(filter, frame)->usual;
	const uint8_t *start = sees_frame(filter, frame) ? frame->data : ip;
	if (program->load_count)
		return frame->direction != GALE_DIRECTION_UNKNOWN &&
		       filter_program_run_patched(program, frame, start, &no_key);
	return program->bpf.bf_insns && run_from(program, frame, start);
}

bool gale_packet_filter_match_common(const gale_packet_filter *filter, const gale_frame *frame,
				     const uint8_t *ip)
{
	return filter->words ? match_with_words(filter, frame, ip)
			     : run_from(&filter->links[GALE_LINK_RAW].usual, frame, ip);
}

// True if the key has ports or a protocol that are not where libpcap looks for them.
static bool has_hidden_key(const gale_packet *packet)
{
	return (packet->fragment == GALE_LATER_FRAGMENT &&
		(packet->key.sport || packet->key.dport)) ||
	       (packet->transport - packet->ip > sizeof(struct ip6_hdr) && packet->version == 6);
}

// The key of a packet in a tunnel says nothing about the headers that a filter on the frame tests.
static bool is_outermost(const gale_frame *frame, const gale_packet *packet)
{
	gale_packet outermost;
	return gale_decode(frame, false, &outermost) == GALE_FRAME_IP && outermost.ip == packet->ip;
}

bool gale_packet_filter_match(const gale_packet_filter *filter, const gale_frame *frame,
			      const gale_packet *packet)
{
	const uint8_t *ip = frame->data + packet->ip;
	if (has_hidden_key(packet) && !gale_packet_filter_unfit(filter, frame)) {
		const struct filter_program *by_key = &compiled_for(filter, frame)->by_key;
		const bool whole = sees_frame(filter, frame);
		if (by_key->load_count && (!whole || is_outermost(frame, packet)))
			return filter_program_run_patched(by_key, frame, whole ? frame->data : ip,
							  &packet->key);
	}
	return gale_packet_filter_match_common(filter, frame, ip);
}

const char *gale_packet_filter_unfit(const gale_packet_filter *filter, const gale_frame *frame)
{
	const struct filter_for_link *own = compiled_for(filter, frame);
	if (own->usual.load_count && frame->direction == GALE_DIRECTION_UNKNOWN)
		return "in a capture, inbound and outbound need a Linux cooked header, and ifindex "
		       "its second version (tcpdump -i any)";
	if (frame->ifindex == 0 && filter_program_loads(&own->usual, FILTER_IFINDEX))
		return "only the kernel's interfaces have an ifindex";
	return own->error;
}
