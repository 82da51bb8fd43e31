// SPDX-License-Identifier: BSD-3-Clause
// Decides which packets an alert is about. Its address may stand for a whole prefix.
#include <stdio.h>

#include <gale/prefix.h>
#include <gale/value.h>

#include "recorder.h"

enum { IPV4_BITS = 32, IPV6_BITS = 128, USUAL_IPV6_PREFIX = 64 };

static bool is_alert(const gale_node *node, unsigned input)
{
	return gale_schema_role(gale_offered(node, input), GALE_ROLE_RAISED) != NULL;
}

static unsigned first_input(const gale_node *node, bool alert)
{
	unsigned input = 0;
	while (is_alert(node, input) != alert)
		input++;
	return input;
}

// Sets the match's kind, and returns whether every input has its field in a kind that fits.
static bool inputs_fit(const gale_node *node, struct pcap_match *match)
{
	const gale_field *field =
		gale_schema_find(gale_offered(node, first_input(node, false)), match->packet_field);
	if (!field || gale_kind_is_view(field->kind))
		return false;
	match->kind = field->kind;
	for (unsigned i = 0; i < gale_offered_inputs(node); i++) {
		const bool alert = is_alert(node, i);
		field = gale_schema_find(gale_offered(node, i),
					 alert ? match->alert_field : match->packet_field);
		if (!field || (field->kind != match->kind &&
			       !(alert && match->kind == GALE_IP && field->kind == GALE_TEXT)))
			return false;
	}
	return true;
}

// Matches a field of the alerts with the packets' field of that name or, if it was computed as
// prefix(FIELD, 24, 64), with those bits of FIELD.
static struct pcap_match match_of_field(gale_node *node, const char *name)
{
	struct pcap_match match = { name, name, .lengths = { IPV4_BITS, IPV6_BITS } };
	const char *formula = gale_offered_formula(node, first_input(node, true), name);
	char source[64], lengths[2][4];
	if (formula && sscanf(formula, " prefix ( %63[^, ] , %3[0-9] , %3[0-9]", source, lengths[0],
			      lengths[1]) == 3) {
		const gale_schema *packets = gale_offered(node, first_input(node, false));
		if (!gale_schema_find(packets, name))
			match.packet_field = gale_node_sprintf(node, "%s", source);
		for (size_t i = 0; i < 2; i++) {
			uint32_t length = 0;
			gale_parse_value(GALE_U32, lengths[i], strlen(lengths[i]), &length);
			match.lengths[i] = MIN(length, match.lengths[i]);
		}
	}
	return match;
}

// Reads FIELD, or FIELD=ALERT_FIELD, followed by nothing, /24 or /24/48.
static bool parse_match(gale_node *node, const char *text, struct pcap_match *match)
{
	const int size = (int)strcspn(text, "/"), first = (int)strcspn(text, "=/");
	const int alert = first < size ? first + 1 : 0;
	*match = match_of_field(node, gale_node_sprintf(node, "%.*s", size - alert, text + alert));
	if (alert)
		match->packet_field = gale_node_sprintf(node, "%.*s", first, text);
	const char *rest = text + size;
	if (*rest)
		match->lengths[1] = USUAL_IPV6_PREFIX;
	for (size_t i = 0; i < 2 && *rest; i++) {
		const size_t digits = strcspn(++rest, "/");
		if (!gale_parse_value(GALE_U32, rest, digits, &match->lengths[i]))
			return false;
		rest += digits;
	}
	return !*rest && match->lengths[0] <= IPV4_BITS && match->lengths[1] <= IPV6_BITS;
}

static void add_match(gale_node *node, struct pcap_options *options, struct pcap_match match)
{
	gale_use(node, "match", match.packet_field);
	gale_use(node, "match", match.alert_field);
	options->matches[options->match_count++] = match;
	options->key_size += gale_kind_size(match.kind);
}

static void add_default_matches(gale_node *node, struct pcap_options *options)
{
	static const char *const keys[] = { "src",   "dst",  "proto", "sport",
					    "dport", "vlan", "port",  "tunnel" };
	const gale_schema *alert = gale_offered(node, first_input(node, true));
	for (uint32_t i = 0; i < alert->count && options->match_count < MATCH_FIELDS_MAX; i++) {
		struct pcap_match match = match_of_field(node, alert->fields[i].name);
		bool is_key = match.lengths[0] < IPV4_BITS || match.lengths[1] < IPV6_BITS;
		for (size_t k = 0; k < GALE_COUNT(keys); k++)
			is_key |= strcmp(match.packet_field, keys[k]) == 0;
		if (is_key && inputs_fit(node, &match))
			add_match(node, options, match);
	}
}

bool pcap_match_declare(gale_node *node, struct pcap_options *options)
{
	if (options->match.count > MATCH_FIELDS_MAX)
		return gale_refuse(node, "match", "at most %d fields can match", MATCH_FIELDS_MAX);
	if (options->match.count && options->unmatched)
		return gale_refuse(node, "match", "it contradicts unmatched");
	if (!options->match.count && !options->unmatched)
		add_default_matches(node, options);
	for (size_t i = 0; i < options->match.count; i++) {
		const char *text = options->match.items[i];
		struct pcap_match match;
		if (!parse_match(node, text, &match))
			return gale_refuse(node, "match", "\"%s\": expected lengths such as /24/48",
					   text);
		if (!gale_use(node, "match", match.packet_field))
			return false;
		if (!inputs_fit(node, &match) || (strchr(text, '/') && match.kind != GALE_IP))
			return gale_refuse(node, "match",
					   "\"%s\" must be a number or address of one kind in both "
					   "the packets and the alerts",
					   text);
		add_match(node, options, match);
	}
	return true;
}

// An IPv4 address is the end of a gale_ip, and all that comes before it must agree too.
static void mask_prefix(const struct pcap_match *match, const gale_field *field, const void *row,
			uint8_t *key, uint8_t *mask)
{
	gale_prefix prefix = { .length = IPV6_BITS };
	const gale_text *text = gale_field_in(row, field);
	if (field->kind == GALE_IP)
		memcpy(&prefix.ip, gale_field_in(row, field), sizeof prefix.ip);
	else if (gale_parse_prefix(text->data, text->size, &prefix) != NULL)
		prefix = (gale_prefix){ .length = IPV6_BITS };
	const bool v4 = gale_ip_is4(&prefix.ip);
	unsigned bits = MIN(prefix.length, match->lengths[!v4]) + (v4 ? 8 * GALE_IP4_OFFSET : 0);
	for (size_t i = 0; i < sizeof prefix.ip; i++, bits -= MIN(bits, 8)) {
		mask[i] = (uint8_t)(0xff00 >> MIN(bits, 8));
		key[i] = prefix.ip.bytes[i] & mask[i];
	}
}

void pcap_match_alert(const struct pcap_options *options, const gale_field *const *fields,
		      const void *row, uint8_t *key)
{
	uint8_t *mask = memset(key + options->key_size, UINT8_MAX, options->key_size);
	for (unsigned i = 0; i < options->match_count; i++) {
		const struct pcap_match *match = &options->matches[i];
		const size_t size = gale_kind_size(match->kind);
		if (match->kind == GALE_IP)
			mask_prefix(match, fields[i], row, key, mask);
		else
			memcpy(key, gale_field_in(row, fields[i]), size);
		key += size;
		mask += size;
	}
}
