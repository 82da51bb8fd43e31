// SPDX-License-Identifier: BSD-3-Clause
// Compiles the filter that is typed into `gale watch`.
#include <gale/memory.h>
#include <gale/prefix.h>
#include <gale/value.h>

#include "apps/cli/watch_groups.h"

static const gale_field fields[] = {
	{ "src", GALE_IP, offsetof(struct watch_flow, key.src) },
	{ "dst", GALE_IP, offsetof(struct watch_flow, key.dst) },
	{ "sport", GALE_U16, offsetof(struct watch_flow, key.sport) },
	{ "dport", GALE_U16, offsetof(struct watch_flow, key.dport) },
	{ "proto", GALE_U8, offsetof(struct watch_flow, key.proto) },
};
static const gale_schema schema = GALE_SCHEMA(struct watch_flow, fields);

static bool is_one_of(const char *word, const char *const *words)
{
	while (*words && strcmp(*words, word) != 0)
		words++;
	return *words;
}

// `side` is "src", "dst" or "" for either. Returns false unless the word is an address, a prefix, a
// port or a name that might be a protocol's.
static bool add_test(gale_buffer *out, const char *side, const char *word)
{
	gale_prefix prefix;
	uint16_t port;
	const bool is_port = gale_parse_value(GALE_U16, word, strlen(word), &port);
	if (!is_port && gale_parse_prefix(word, strlen(word), &prefix)) {
		gale_buffer_printf(out, "proto == %s", word);
		return !*side && !gale_schema_find(&schema, word) &&
		       !word[strspn(word, "abcdefghijklmnopqrstuvwxyz6")];
	}
	const char *test = strchr(word, '/') ? "in" : "==";
	if (*side != 'd')
		gale_buffer_printf(out, "%s %s %s", is_port ? "sport" : "src", test, word);
	gale_buffer_add_string(out, *side ? "" : " or ");
	if (*side != 's')
		gale_buffer_printf(out, "%s %s %s", is_port ? "dport" : "dst", test, word);
	return true;
}

// Returns false unless all of the text is in the short form.
static bool expand_words(gale_buffer *out, const char *text)
{
	GALE_AUTO_FREE char *copy = gale_strdup(text);
	const char *side = "", *joint = "";
	bool negated = false, complete = false;
	char *rest;
	for (char *word = strtok_r(copy, " ", &rest); word; word = strtok_r(NULL, " ", &rest)) {
		complete = false;
		if (is_one_of(word, GALE_CHOICES("src", "dst"))) {
			side = word;
		} else if (strcmp(word, "not") == 0) {
			negated = !negated;
		} else if (strcmp(word, "or") == 0) {
			joint = " or ";
		} else if (!is_one_of(word, GALE_CHOICES("host", "net", "port", "and"))) {
			gale_buffer_printf(out, "%s%s(", joint, negated ? "not " : "");
			if (!add_test(out, side, word))
				return false;
			gale_buffer_add_char(out, ')');
			side = "";
			joint = " and ";
			negated = false;
			complete = true;
		}
	}
	return complete;
}

gale_expr *watch_compile_filter(const char *text, char **error)
{
	GALE_AUTO_BUFFER gale_buffer expanded = { 0 };
	return gale_expr_compile(expand_words(&expanded, text) ? gale_buffer_string(&expanded)
							       : text,
				 GALE_EXPR_CONDITION, &schema, error);
}
