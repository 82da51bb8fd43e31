// SPDX-License-Identifier: BSD-3-Clause
// Filters run in libpcap's interpreter: rte_bpf_convert mistranslates loads at a variable offset.
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include <pcap/pcap.h>

#include <gale/memory.h>

#include "dataplane/packet/filter.h"

struct packet_filter {
	bool sees_frame;
	struct bpf_program programs[LINK_OTHER]; // only that of LINK_RAW, unless it sees the frame
	char *errors[LINK_OTHER];
};

static bool is_word(const char *word, size_t size, const char *known)
{
	return strlen(known) == size && memcmp(word, known, size) == 0;
}

// libpcap cannot be asked: it compiles some of these for raw IP too, with another meaning.
static bool speaks_of_link(const char *expression)
{
	static const char *const words[] = { "ether",   "link",      "vlan",     "mpls",
					     "pppoes",  "pppoed",    "ppp",      "llc",
					     "geneve",  "gateway",   "inbound",  "outbound",
					     "ifindex", "broadcast", "multicast" };
	bool after_ip = false; // `ip multicast` is about the IP address
	for (const char *word = expression; *word;) {
		size_t size = 0;
		while (isalnum((unsigned char)word[size]) ||
		       (word[size] && strchr("._-", word[size])))
			size++;
		for (size_t i = 0; i < GALE_COUNT(words); i++)
			if (!after_ip && is_word(word, size, words[i]))
				return true;
		if (!isspace((unsigned char)*word))
			after_ip = is_word(word, size, "ip") || is_word(word, size, "ip6");
		word += size ? size : 1;
	}
	return false;
}

static bool compile(struct packet_filter *filter, enum link link, const char *expression)
{
	pcap_t *pcap = pcap_open_dead(link_dlt(link), UINT16_MAX);
	struct bpf_program *program = &filter->programs[link];
	// The optimiser refuses an expression that matches nothing, as `arp` does on IP packets.
	bool ok = pcap_compile(pcap, program, expression, 1, 0) == 0 ||
		  pcap_compile(pcap, program, expression, 0, 0) == 0;
	if (!ok)
		filter->errors[link] = gale_strdup(pcap_geterr(pcap));
	pcap_close(pcap);
	return ok;
}

struct packet_filter *packet_filter_new(const char *expression, char **error)
{
	struct packet_filter *filter = gale_alloc(1, sizeof *filter);
	filter->sees_frame = speaks_of_link(expression);
	bool ok = compile(filter, LINK_RAW, expression);
	for (enum link link = 0; filter->sees_frame && link < LINK_OTHER; link++)
		if (link != LINK_RAW)
			ok |= compile(filter, link, expression);
	if (ok)
		return filter;
	*error = gale_strdup(filter->errors[filter->sees_frame ? LINK_ETHERNET : LINK_RAW]);
	packet_filter_free(filter);
	return NULL;
}

void packet_filter_free(struct packet_filter *filter)
{
	for (enum link link = 0; filter && link < LINK_OTHER; link++) {
		pcap_freecode(&filter->programs[link]);
		free(filter->errors[link]);
	}
	free(filter);
}

bool packet_filter_match(const struct packet_filter *filter, const struct frame *frame,
			 const uint8_t *ip, uint32_t bytes)
{
	if (!filter->sees_frame)
		return bpf_filter(filter->programs[LINK_RAW].bf_insns, ip, bytes,
				  frame->captured - (uint32_t)(ip - frame->data));
	const struct bpf_insn *code = filter->programs[frame->link].bf_insns;
	return code && bpf_filter(code, frame->data, frame->wire, frame->captured);
}

const char *packet_filter_unfit(const struct packet_filter *filter, enum link link)
{
	return filter->errors[link];
}
