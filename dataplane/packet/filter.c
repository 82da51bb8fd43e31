// SPDX-License-Identifier: BSD-3-Clause
// Filters run in libpcap's interpreter: rte_bpf_convert mistranslates loads at a variable offset.
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include <pcap/pcap.h>

#include <gale/memory.h>
#include <gale/packet.h>

struct gale_packet_filter {
	bool sees_frame;
	// Unless the filter sees the frame, only the program for GALE_LINK_RAW is compiled.
	struct bpf_program programs[GALE_LINK_OTHER + 1];
	char *errors[GALE_LINK_OTHER + 1];
};

static bool is_word(const char *word, size_t size, const char *known)
{
	return strlen(known) == size && memcmp(word, known, size) == 0;
}

// Trying to compile for raw IP would not tell: libpcap accepts some of these words there too, with
// another meaning.
static bool names_link_layer(const char *expression)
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

static bool compile(gale_packet_filter *filter, gale_link_layer link, const char *expression)
{
	pcap_t *pcap = pcap_open_dead(pcap_datalink_name_to_val(gale_link_describe(link)->name),
				      UINT16_MAX);
	struct bpf_program *program = &filter->programs[link];
	// The optimiser refuses an expression that matches nothing, as `arp` does on IP packets.
	bool ok = pcap_compile(pcap, program, expression, 1, 0) == 0 ||
		  pcap_compile(pcap, program, expression, 0, 0) == 0;
	if (!ok)
		filter->errors[link] = gale_strdup(pcap_geterr(pcap));
	pcap_close(pcap);
	return ok;
}

gale_packet_filter *gale_packet_filter_new(const char *expression, char **error)
{
	gale_packet_filter *filter = gale_alloc(1, sizeof *filter);
	filter->sees_frame = names_link_layer(expression);
	bool ok = compile(filter, GALE_LINK_RAW, expression);
	for (gale_link_layer link = 0; filter->sees_frame && link < GALE_LINK_OTHER; link++)
		if (link != GALE_LINK_RAW)
			ok |= compile(filter, link, expression);
	if (ok)
		return filter;
	*error = gale_strdup(
		filter->errors[filter->sees_frame ? GALE_LINK_ETHERNET : GALE_LINK_RAW]);
	gale_packet_filter_free(filter);
	return NULL;
}

void gale_packet_filter_free(gale_packet_filter *filter)
{
	for (gale_link_layer link = 0; filter && link < GALE_LINK_OTHER; link++) {
		pcap_freecode(&filter->programs[link]);
		free(filter->errors[link]);
	}
	free(filter);
}

bool gale_packet_filter_match(const gale_packet_filter *filter, const gale_frame *frame,
			      const uint8_t *ip, uint32_t bytes)
{
	if (!filter->sees_frame)
		return bpf_filter(filter->programs[GALE_LINK_RAW].bf_insns, ip, bytes,
				  frame->captured - (uint32_t)(ip - frame->data));
	const struct bpf_insn *code = filter->programs[frame->link].bf_insns;
	return code && bpf_filter(code, frame->data, frame->wire, frame->captured);
}

const char *gale_packet_filter_unfit(const gale_packet_filter *filter, gale_link_layer link)
{
	return filter->errors[link];
}
