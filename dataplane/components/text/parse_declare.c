// SPDX-License-Identifier: BSD-3-Clause
// Checks the fields of parse against its pattern, keys and defaults.
#include <gale/value.h>

#include "parse.h"

static const char *entry(gale_node *node, const char *option, const char *key)
{
	return gale_node_sprintf(node, "%s.%s", option, key);
}

static struct parsed_field *find_field(gale_node *node, const struct parse_options *options,
				       const char *option, const char *name)
{
	gale_speller speller = { .typed = name };
	for (size_t i = 0; i < options->fields.count; i++) {
		if (strcmp(options->parsed[i].name, name) == 0)
			return &options->parsed[i];
		gale_speller_offer(&speller, options->parsed[i].name);
	}
	gale_refuse(node, option, "\"%s\" is not among the fields%s", name, speller.hint);
	return NULL;
}

static bool read_kinds(gale_node *node, struct parse_options *options)
{
	options->parsed = gale_node_alloc(node, options->fields.count, sizeof *options->parsed);
	for (size_t i = 0; i < options->fields.count; i++) {
		struct parsed_field *field = &options->parsed[i];
		field->name = field->key = options->fields.keys[i];
		if (!gale_kind_named(options->fields.items[i], &field->kind))
			return gale_refuse(
				node, entry(node, "fields", field->name),
				"\"%s\" is no kind; expected u8, u16, u32, u64, i32, i64, "
				"double, bool, time, ip, mac, text or bytes",
				options->fields.items[i]);
	}
	return true;
}

static bool read_keys(gale_node *node, struct parse_options *options)
{
	for (size_t i = 0; i < options->keys.count; i++) {
		const char *name = options->keys.keys[i];
		struct parsed_field *field =
			find_field(node, options, entry(node, "keys", name), name);
		if (!field)
			return false;
		field->key = options->keys.items[i];
	}
	return true;
}

static bool read_defaults(gale_node *node, struct parse_options *options)
{
	for (size_t i = 0; i < options->defaults.count; i++) {
		const char *name = options->defaults.keys[i], *text = options->defaults.items[i];
		const char *option = entry(node, "defaults", name);
		struct parsed_field *field = find_field(node, options, option, name);
		if (!field)
			return false;
		if (!gale_parse_value(field->kind, text, strlen(text), &(gale_text){ 0 }))
			return gale_refuse(node, option, "expected %s, not \"%s\"",
					   gale_kind_expects(field->kind), text);
		field->fallback = strcpy(
			gale_node_alloc(node, strlen(text) + 1 + GALE_VIEW_PADDING, 1), text);
	}
	return true;
}

static bool compile_pattern(gale_node *node, struct parse_options *options)
{
	int error;
	size_t offset;
	const gale_field *input = gale_schema_find(gale_offered(node, 0), options->carry.field);
	const bool bytes = input != NULL && input->kind == GALE_BYTES;
	options->code = pcre2_compile((PCRE2_SPTR)options->pattern, PCRE2_ZERO_TERMINATED,
				      bytes ? 0 : PCRE2_UTF, &error, &offset, NULL);
	if (!options->code) {
		PCRE2_UCHAR message[256];
		pcre2_get_error_message(error, message, sizeof message);
		return gale_refuse(node, "pattern", "%s, at character %zu", message, offset + 1);
	}
	if (!bytes)
		options->byte_code = pcre2_compile((PCRE2_SPTR)options->pattern,
						   PCRE2_ZERO_TERMINATED, 0, &error, &offset, NULL);
	pcre2_jit_compile(options->code, PCRE2_JIT_COMPLETE);
	pcre2_jit_compile(options->byte_code, PCRE2_JIT_COMPLETE);
	for (size_t i = 0; i < options->fields.count; i++) {
		struct parsed_field *field = &options->parsed[i];
		int group = pcre2_substring_number_from_name(options->code, (PCRE2_SPTR)field->key);
		if (group < 0)
			return gale_refuse(node, entry(node, "fields", field->name),
					   "the pattern needs one group (?<%s>...)", field->key);
		field->group = (uint32_t)group;
	}
	return true;
}

static bool declare_streams(gale_node *node, const struct parse_options *options)
{
	static const gale_field fields[] = {
		GALE_FIELD(struct parse_unparsed, text,
			   .help = "the text that could not be parsed"),
		GALE_FIELD(struct parse_unparsed, error, .help = "why not"),
	};
	static const gale_schema unparsed = GALE_SCHEMA(struct parse_unparsed, fields);
	const struct parsed_field *time = NULL;
	if (options->time && !(time = find_field(node, options, "time", options->time)))
		return false;
	if (time && time->kind != GALE_TIME)
		return gale_refuse(node, "time", "\"%s\" must be of kind time", time->name);

	gale_declare_stream(node, "default", NULL);
	gale_declare_stream(node, "unparsed", &unparsed);
	for (size_t i = 0; i < options->fields.count; i++) {
		const struct parsed_field *field = &options->parsed[i];
		gale_field declared = { field->name, field->kind, .event_time = field == time,
					.role = GALE_ROLE_DATA };
		if (!gale_declare_field(node, PARSED_STREAM, declared))
			return false;
	}
	const gale_field behind = { "behind", GALE_U64, .role = GALE_ROLE_BEHIND, .hidden = true };
	if (time && !gale_declare_field(node, PARSED_STREAM, behind))
		return false;
	return carry_declare(node, &options->carry, PARSED_STREAM, !time);
}

static bool read_time_options(gale_node *node, struct parse_options *options)
{
	const gale_time_options given = { options->time_format, options->time_zone,
					  options->time_year };
	const char *option, *problem;
	options->times = gale_time_format_new(&given, &option, &problem);
	return options->times != NULL || gale_refuse(node, option, "%s", problem);
}

static bool offers_bare_lines(const gale_node *node, const struct parse_options *options)
{
	const gale_schema *offered = gale_offered(node, 0);
	bool bare = gale_offered_stored(node) && gale_offered_inputs(node) == 1 &&
		    !options->carry.keep.count;
	for (const gale_field *field = offered->fields; field < offered->fields + offered->count;
	     field++)
		bare &= !field->event_time &&
			(field->role == GALE_NO_ROLE || field->role == GALE_ROLE_ORIGIN);
	return bare;
}

bool parse_declare(gale_node *node, void *untyped)
{
	struct parse_options *options = untyped;
	if (!options->fields.count)
		return gale_refuse(node, "fields", "name at least one field and its kind");
	options->live = gale_offered_live(node);
	if (options->idle && !options->time)
		return gale_refuse(node, "idle", "it needs \"time\", the field that windows go by");
	if (options->idle && gale_offered_stored(node))
		return gale_refuse(node, "idle",
				   "it is for live input, since files are never silent");
	if (!gale_option_given(node, "unparsed"))
		options->unparsed = options->live ? UNPARSED_WARN : UNPARSED_FAIL;
	// Event time, the turn of a year and an hour that the clocks repeat are all taken from the
	// order of the lines, so one task must see them all.
	const bool ordered = options->ordered =
		options->time || options->time_zone || options->time_year;
	if (ordered && gale_declare_parallelism(node, 1) > 1)
		return gale_refuse(node, "parallelism",
				   "it cannot have several tasks: " PARSE_IS_ONE_TASK);
	const gale_field *origin = gale_schema_role(gale_offered(node, 0), GALE_ROLE_ORIGIN);
	options->by_origin = ordered && origin != NULL && gale_use(node, NULL, origin->name);
	options->bare_lines = offers_bare_lines(node, options);
	options->partitioned =
		options->time && options->by_origin && gale_use_role(node, GALE_ROLE_NEXT);
	gale_declare_traits(node,
			    (options->time ? GALE_SETS_TIME : 0) |
				    (ordered ? GALE_ORDERED : GALE_REPLICATED | GALE_UNORDERED));
	return read_kinds(node, options) && read_keys(node, options) &&
	       read_defaults(node, options) && read_time_options(node, options) &&
	       (!options->pattern || compile_pattern(node, options)) &&
	       declare_streams(node, options);
}

void parse_release(void *options)
{
	pcre2_code_free(((struct parse_options *)options)->code);
	pcre2_code_free(((struct parse_options *)options)->byte_code);
	gale_time_format_free(((struct parse_options *)options)->times);
}
