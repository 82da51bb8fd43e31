// SPDX-License-Identifier: BSD-3-Clause
// Reads --by, with its fields, prefixes such as src/24 and NAME=EXPRESSION, and --compute.
#include <ctype.h>

#include <gale/expr.h>
#include <gale/gale.h>

#include "apps/cli/flows.h"

enum { IPV4_BITS = 32, IPV6_BITS = 128, IPV6_SUBNET = 64 };

static bool is_quote(char byte)
{
	return byte == '"' || byte == '\'' || byte == '`';
}

static size_t name_length(const char *text)
{
	size_t size = 0;
	while (isalnum((unsigned char)text[size]) || text[size] == '_')
		size++;
	return size;
}

// Returns the end of the name, the quoted text or the single character at `at`.
static const char *skip_token(const char *at)
{
	if (!is_quote(*at))
		return at + (name_length(at) ?: 1);
	const char quote = *at++;
	while (*at && *at != quote)
		at += *at == '\\' && quote != '`' && at[1] ? 2 : 1;
	return at + (*at != '\0');
}

bool flows_mentions(const char *expression, const char *name)
{
	const size_t size = strlen(name);
	for (const char *at = expression; *at; at = skip_token(at)) {
		const char *word = at + (*at == '`');
		if (strncmp(word, name, size) == 0 && !isalnum((unsigned char)word[size]))
			return true;
	}
	return false;
}

// Takes an item of a list, without the spaces around it, and leaves *list at its end.
static const char *take_item(const struct flows_chain *chain, const char **list)
{
	const char *start = *list + strspn(*list, " "), *end = gale_expr_item_end(start);
	*list = end;
	while (end > start && end[-1] == ' ')
		end--;
	return gale_node_sprintf(chain->spout, "%.*s", (int)(end - start), start);
}

// Takes "/DIGITS" from the start of *text, if it is there.
static void take_length(const char **text, unsigned long *length)
{
	char *end;
	if ((*text)[0] != '/' || !isdigit((unsigned char)(*text)[1]))
		return;
	*length = strtoul(*text + 1, &end, 10);
	*text = end;
}

// The aggregate counts by the masked address, under a name of its own so that results can still
// read the whole one. Only the rows that are printed get the text.
static bool read_prefix(const struct flows_chain *chain, const char *text, struct flows_key *key)
{
	const char *name = gale_node_sprintf(chain->spout, "%.*s", (int)name_length(text), text);
	const char *rest = text + strlen(name);
	unsigned long for4 = IPV4_BITS, for6 = IPV6_SUBNET;
	take_length(&rest, &for4);
	take_length(&rest, &for6);
	if (*rest || for4 > IPV4_BITS || for6 > IPV6_BITS)
		return !cli_usage_error(chain->call,
					"--by: expected %s/BITS or %s/BITS/BITS, with up to 32 for "
					"IPv4 and then up to 128 for IPv6, found \"%s\"",
					name, name, text);
	key->column = name;
	key->field = gale_node_sprintf(chain->spout, "%s/%lu", name, for4);
	key->expression = gale_node_sprintf(chain->spout, "prefix(%s, %lu, %lu)", name, for4, for6);
	key->label =
		gale_node_sprintf(chain->spout, "cidr(`%s`, %lu, %lu)", key->field, for4, for6);
	return true;
}

static bool read_key(const struct flows_chain *chain, const char *text, struct flows_key *key)
{
	const size_t size = name_length(text);
	const char *after = text + size + strspn(text + size, " ");
	*key = (struct flows_key){ text, text };
	if (size && text[size] == '/' && isdigit((unsigned char)text[size + 1]))
		return read_prefix(chain, text, key);
	if (size && after[0] == '=' && after[1] != '=') {
		key->column = key->field = gale_node_sprintf(chain->spout, "%.*s", (int)size, text);
		key->expression = after + 1;
	} else if (*after &&
		   !cli_flag(chain->call, "lookup")) { // a table's column may have any name
		return !cli_usage_error(chain->call,
					"--by: an expression needs a name, as in NAME='%s'", text);
	}
	return true;
}

const struct flows_key *flows_find_key(const struct flows_chain *chain, const char *column)
{
	for (size_t i = 0; i < chain->key_count; i++)
		if (strcmp(chain->keys[i].column, column) == 0)
			return &chain->keys[i];
	return NULL;
}

bool flows_read_keys(struct flows_chain *chain, const char *by)
{
	if (strcmp(by, "none") == 0)
		return true;
	for (const char *rest = by;; rest++) {
		const char *item = take_item(chain, &rest);
		if (*rest && *rest != ',')
			return !cli_usage_error(chain->call, "--by: a bracket is unmatched at `%s`",
						rest);
		struct flows_key key;
		if (!read_key(chain, item, &key))
			return false;
		if (flows_find_key(chain, key.column))
			return !cli_usage_error(chain->call, "--by: two keys are named \"%s\"",
						key.column);
		if (strcmp(key.column, "bytes") == 0 || strcmp(key.column, "packets") == 0)
			return !cli_fail(chain->call,
					 "--by: %s is a result; give the key a name, as in size=%s",
					 key.column, key.expression ?: key.column);
		if (cli_flag(chain->call, "share") &&
		    strcmp(key.column, cli_value(chain->call, "sort") ?: "") == 0)
			return !cli_usage_error(chain->call,
						"--share: the rows are ranked by their key %s, "
						"which has no shares; sort by a sum or a count",
						key.column);
		GALE_APPEND(chain->keys, chain->key_count, key);
		if (*rest == '\0')
			return true;
	}
}

// Shares and rates are of amounts that add up. That of a maximum or a mean would say nothing.
static bool check_adds_up(const cli_call *call, const struct flows_definition *result)
{
	static const char *const amounts[] = { "count", "sum", "rate", "distinct",
					       "exact_distinct" };
	const char *function = result->value + strspn(result->value, " ");
	const size_t size = name_length(function);
	for (size_t i = 0; i < GALE_COUNT(amounts); i++)
		if (strlen(amounts[i]) == size && strncmp(function, amounts[i], size) == 0)
			return true;
	if (cli_flag(call, "share") &&
	    strcmp(result->name, cli_value(call, "sort") ?: "bytes") == 0)
		return !cli_usage_error(call,
					"--share: the rows are ranked by %s, and the values of %s "
					"add up to no whole; sort by a sum or a count",
					result->name, function);
	if (cli_flag(call, "bits") && strcmp(result->name, "bytes") == 0)
		return !cli_usage_error(
			call, "--bits needs bytes to be a sum; give %s another name", function);
	return true;
}

bool flows_read_computed(struct flows_chain *chain)
{
	const gale_list computed = cli_values(chain->call, "compute");
	for (size_t i = 0; i < computed.count; i++) {
		const char *given = computed.items[i];
		const size_t size = strcspn(given, "=(");
		if (size == 0 || given[size] != '=' || given[size + 1] == '\0')
			return !cli_usage_error(chain->call,
						"--compute: expected NAME=FUNCTION, such as "
						"peers='distinct(dst)', found \"%s\"",
						given);
		const struct flows_definition result = {
			gale_node_sprintf(chain->spout, "%.*s", (int)size, given),
			given + size + 1,
		};
		if (!check_adds_up(chain->call, &result))
			return false;
		GALE_APPEND(chain->computed, chain->computed_count, result);
	}
	return true;
}
