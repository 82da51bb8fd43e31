// SPDX-License-Identifier: BSD-3-Clause
// Lists of addresses that are not plain tables. Each is recognised by its first line, and turns a
// line into one row or none.
#include <regex.h>
#include <stdio.h>
#include <sys/param.h>

#include "address_cell.h"
#include "csv_layout.h"

#define REGISTRIES "(afrinic|apnic|arin|iana|lacnic|nro|ripencc)"

enum { LINE_SEEN = 128 };

static bool is_word(gale_text text, const char *word)
{
	return text.size == strlen(word) && memcmp(text.data, word, text.size) == 0;
}

// Takes the text up to the next of the `delimiters` off `rest`.
static gale_text take_until(gale_text *rest, const char *delimiters)
{
	size_t size = 0;
	while (size < rest->size && strchr(delimiters, rest->data[size]) == NULL)
		size++;
	const gale_text taken = { rest->data, size };
	size += size < rest->size;
	*rest = (gale_text){ rest->data + size, rest->size - size };
	return taken;
}

static void add_string(struct csv_reader *csv, const char *text)
{
	csv_add_cell(csv, (gale_text){ text, strlen(text) });
}

// The registries' statistics: registry|country|type|start|size|date|status|holder. The size is a
// count for IPv4 and a length for IPv6. Other lines are the version, summaries and AS numbers.
static void split_delegation(struct csv_reader *csv, gale_text line)
{
	enum { REGISTRY, COUNTRY, TYPE, START, SIZE, DATE, STATUS, HOLDER, FIELDS };
	gale_text fields[FIELDS];
	for (size_t i = 0; i < FIELDS; i++)
		fields[i] = take_until(&line, "|");
	const bool is4 = is_word(fields[TYPE], "ipv4");
	if (is_word(fields[TYPE], "asn") || is_word(fields[DATE], "summary") ||
	    (fields[REGISTRY].size > 0 && fields[REGISTRY].data[0] == '2'))
		return;
	gale_ip_range range;
	const char *problem = is4 || is_word(fields[TYPE], "ipv6")
				      ? address_cells_read(is4 ? LAYOUT_COUNT : LAYOUT_MASK,
							   fields[START], fields[SIZE], &range)
				      : "expected a delegation of the type ipv4, ipv6 or asn";
	if (problem != NULL) {
		lookup_refuse(csv->table, "%s", problem);
		return;
	}
	char text[2 * GALE_SHOWN_MAX];
	snprintf(text, sizeof(text), "%s-%s", gale_show(GALE_IP, &range.first).text,
		 gale_show(GALE_IP, &range.last).text);
	add_string(csv, text);
	for (size_t i = 0; i < FIELDS; i++)
		if (i < TYPE || i > SIZE)
			csv_add_cell(csv, fields[i]);
}

// A line of a router's configuration. The bounds on a route's length (ge, le, {24,32}) are passed
// over, since they say nothing about addresses.
static void split_configuration(struct csv_reader *csv, gale_text line)
{
	gale_text prefix = { 0 }, previous = { 0 };
	const char *action = "permit";
	while (line.size > 0) {
		const char *start = line.data;
		const gale_text word = take_until(&line, " \t,;={}[]^+\"");
		const bool assigns = line.data > start + word.size && line.data[-1] == '=';
		if (is_word(word, "no") || is_word(word, "description") || is_word(word, "remark"))
			return;
		if (is_word(word, "comment")) {
			const bool quoted = line.size > 0 && line.data[0] == '"';
			if (quoted)
				take_until(&line, "\"");
			take_until(&line, quoted ? "\"" : " ");
		} else if (word.size == 0) {
			// BIRD writes NAME = [.
			if (assigns)
				snprintf(csv->section, sizeof(csv->section), "%.*s",
					 (int)MIN(previous.size, sizeof(csv->section)),
					 previous.data ?: "");
			continue;
		} else if (is_word(previous, "prefix-list") || is_word(previous, "prefix-set") ||
			   is_word(previous, "list")) {
			snprintf(csv->section, sizeof(csv->section), "%.*s",
				 (int)MIN(word.size, sizeof(csv->section)), word.data);
		} else if (is_word(word, "deny")) {
			action = "deny";
		} else if (address_cell_is(word)) {
			if (prefix.size > 0)
				lookup_refuse(csv->table, "expected one prefix a line");
			prefix = word;
		}
		previous = word;
	}
	if (prefix.size == 0)
		return;
	csv_add_cell(csv, prefix);
	add_string(csv, csv->section);
	add_string(csv, action);
}

static const struct csv_dialect {
	const char *first_line; // a regular expression
	void (*split)(struct csv_reader *csv, gale_text line);
	const char *const *names;
} dialects[] = {
	{ "^(2[0-9.]*[|]" REGISTRIES "|" REGISTRIES "[|][^|]*[|](asn|ipv4|ipv6))[|]",
	  split_delegation,
	  GALE_CHOICES("range", "registry", "country", "date", "status", "holder") },
	// Cisco and FRR, IOS XR, Junos in both its forms, MikroTik, and BIRD.
	{ "^((no )?(ip(v6)? prefix-list|prefix-set) |(set |delete )?policy-options |replace:|"
	  "prefix-list [^ ]+ [{]|/ip(v6)? firewall address-list|(define )?[[:alnum:]_]+ = [[])",
	  split_configuration, GALE_CHOICES("prefix", "list", "action") },
};

static bool matches(const char *pattern, const char *text)
{
	regex_t compiled;
	if (regcomp(&compiled, pattern, REG_EXTENDED | REG_NOSUB) != 0)
		return false;
	const bool found = regexec(&compiled, text, 0, NULL, 0) == 0;
	regfree(&compiled);
	return found;
}

const char *const *csv_dialect_find(struct csv_reader *csv)
{
	static const char *const comments[] = { "#", "!", NULL };
	const struct lookup_format *format = csv->table->format;
	const struct csv_position start = csv->next;
	gale_text line;
	csv->comments = comments;
	const bool has_line = format->key_kind == GALE_IP && format->separator == NULL &&
			      csv_next_line(csv, &line);
	csv->next = start;
	if (!has_line)
		return NULL;
	char first[LINE_SEEN];
	line = csv_trim(line);
	snprintf(first, sizeof(first), "%.*s", (int)MIN(line.size, sizeof(first)), line.data);
	if (matches("^[[{] *([{\"]|$)", first)) {
		csv_from_json(csv);
		return NULL;
	}
	for (size_t i = 0; i < GALE_COUNT(dialects); i++) {
		if (matches(dialects[i].first_line, first)) {
			csv->split = dialects[i].split;
			csv->trailing = "#";
			csv->trailing_spaced = true;
			return dialects[i].names;
		}
	}
	return NULL;
}
