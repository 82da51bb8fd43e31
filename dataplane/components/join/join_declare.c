// SPDX-License-Identifier: BSD-3-Clause
// Checks the options of join, and names its output fields.
#include <math.h>

#include "dataplane/components/stores.h"
#include "join.h"

static const char *const side_names[SIDES] = { "left", "right" };

static const gale_field *time_of(const gale_node *node, unsigned side)
{
	return gale_schema_event_time(gale_offered(node, side));
}

static bool check_inputs(gale_node *node, struct join_options *options)
{
	if (gale_offered_inputs(node) != SIDES)
		return gale_refuse(node, "from", "expected two inputs, as in from: [LEFT, RIGHT]");
	gale_list *by = options->keyed.by;
	const bool renamed = gale_option_given(node, "right_by");
	if (!renamed)
		by[RIGHT] = by[LEFT];
	for (unsigned side = 0; side < SIDES; side++) {
		if (!time_of(node, side))
			return gale_refuse(node, "from",
					   "its %s input has no event time; give parse a \"time\" "
					   "or aggregate a \"window\", or use lookup for a table",
					   side_names[side]);
		if (!gale_declare_input_key(node, side && renamed ? "right_by" : "by", side,
					    by[side]))
			return false;
		keyed_declare_input(node, side);
	}
	return true;
}

static bool check_bounds(gale_node *node, struct join_options *options)
{
	const bool before = gale_option_given(node, "before"),
		   after = gale_option_given(node, "after");
	const bool interval = before || after || gale_option_given(node, "within");
	if (interval && options->window)
		return gale_refuse(node, "window",
				   "expected a window or an interval, but not both");
	const int64_t period = time_of(node, LEFT)->period;
	if (!interval && !options->window && period == time_of(node, RIGHT)->period)
		options->shared_period = period;
	if (!interval && !options->window && !options->shared_period)
		return gale_refuse(node, NULL,
				   "expected \"window\", or an interval: \"within\", \"before\" or "
				   "\"after\"");
	options->before = before ? options->before : options->keyed.within;
	options->after = after ? options->after : options->keyed.within;
	return true;
}

// A left input that has windows of its own keeps their name.
static bool declare_time(gale_node *node, const struct join_options *options)
{
	const gale_schema *left = gale_offered(node, LEFT);
	const gale_field *own = gale_schema_role(left, GALE_ROLE_WINDOW);
	const gale_field window = { own ? own->name : "window",        GALE_TIME,
				    .help = "the start of the window", .event_time = true,
				    .role = GALE_ROLE_WINDOW,          .period = options->window };
	const gale_field behind = { "behind", GALE_U64, .role = GALE_ROLE_BEHIND, .hidden = true };
	return (!options->window || gale_declare_field(node, 0, window)) &&
	       keyed_declare_role(node, 0, behind);
}

static bool is_taken(const gale_node *node, const struct join_options *options, const char *name)
{
	const gale_field *left = gale_schema_find(gale_offered(node, LEFT), name);
	for (size_t i = 0; i < options->column_count; i++)
		if (strcmp(options->columns[i].name, name) == 0)
			return true;
	return left && left->role != GALE_ROLE_BEHIND && !gale_field_is_mark(left);
}

// A name that had to change must not take that of another right field either.
static const char *free_name(gale_node *node, const struct join_options *options, const char *name)
{
	const char *prefix = options->prefix && *options->prefix ? options->prefix : "right_";
	name = gale_node_sprintf(node, "%s%s", options->prefix ?: "", name);
	for (bool changed = false; is_taken(node, options, name) ||
				   (changed && gale_schema_find(gale_offered(node, RIGHT), name));
	     changed = true)
		name = gale_node_sprintf(node, "%s%s", prefix, name);
	return name;
}

// Whether a right field only says again what the output has under its name, or as its window.
static bool is_repeated(const struct join_options *options, const gale_field *field)
{
	const gale_list *by = options->keyed.by;
	for (size_t k = 0; k < by[RIGHT].count; k++)
		if (strcmp(by[RIGHT].items[k], field->name) == 0 &&
		    strcmp(by[LEFT].items[k], field->name) == 0)
			return true;
	return field->event_time && field->period &&
	       field->period == (options->window ?: options->shared_period);
}

static bool declare_columns(gale_node *node, struct join_options *options)
{
	const gale_schema *right = gale_offered(node, RIGHT);
	options->columns = gale_node_alloc(node, right->count, sizeof *options->columns);
	for (const gale_field *field = right->fields; field < right->fields + right->count;
	     field++) {
		if (!keyed_is_column(field) || is_repeated(options, field))
			continue;
		struct join_column column = { field->name, free_name(node, options, field->name) };
		if (field->kind == GALE_DOUBLE)
			*(double *)&column.missing = NAN;
		else if (gale_kind_is_view(field->kind))
			column.missing.data = "";
		options->columns[options->column_count++] = column;
		if (!gale_declare_copy(node, 0, column.name, RIGHT, column.origin))
			return false;
	}
	if (options->kind != JOIN_LEFT)
		return true;
	options->matched = free_name(node, options, "matched");
	return gale_declare_field(node, 0,
				  (gale_field){ options->matched, GALE_BOOL, .role = GALE_ROLE_DATA,
						.help = "the left row had a match" });
}

static bool read_default(gale_node *node, struct join_options *options, const char *name,
			 const char *text)
{
	const char *option = gale_node_sprintf(node, "defaults.%s", name);
	if (options->kind != JOIN_LEFT)
		return gale_refuse(node, option, "only a join with kind: left has missing values");
	gale_speller speller = { .typed = name };
	for (struct join_column *column = options->columns;
	     column < options->columns + options->column_count; column++) {
		gale_speller_offer(&speller, column->name);
		if (strcmp(column->name, name) != 0)
			continue;
		const gale_kind kind =
			gale_schema_find(gale_offered(node, RIGHT), column->origin)->kind;
		return gale_parse_value(kind, text, strlen(text), &column->missing) ||
		       gale_refuse(node, option, "expected %s, not \"%s\"", gale_kind_expects(kind),
				   text);
	}
	return gale_refuse(node, option, "no field \"%s\" comes from its right input%s", name,
			   gale_speller_advice(&speller));
}

static bool declare_marks(gale_node *node, const struct join_options *options)
{
	const bool left = options->kind == JOIN_LEFT;
	const gale_field own[MARKS] = {
		{ left || options->window ? "late" : NULL, GALE_BOOL, .role = GALE_MARK_LATE,
		  .help = "its left row came late" },
		left && gale_offered_live(node) ? keyed_overflow_mark : (gale_field){ 0 },
		{ left ? "partial" : NULL, GALE_BOOL, .role = GALE_MARK_PARTIAL,
		  .help = "its match may lie in a time that was not seen" },
		{ left ? "lossy" : NULL, GALE_BOOL, .role = GALE_MARK_LOSSY,
		  .help = "its match may have been dropped" },
	};
	for (unsigned m = 0; m < MARKS; m++) {
		const gale_field *mark = own[m].name ? &own[m]
						     : gale_schema_role(gale_offered(node, RIGHT),
									GALE_MARK_LATE + m);
		if (mark && !keyed_declare_role(node, 0, *mark))
			return false;
	}
	return true;
}

static const char *describe(gale_node *node, const struct join_options *options)
{
	const char *bounds = options->window
				     ? gale_node_sprintf(node, "window %s",
							 keyed_duration_text(node, options->window))
				     : gale_node_sprintf(node, "before %s, after %s",
							 keyed_duration_text(node, options->before),
							 keyed_duration_text(node, options->after));
	return gale_node_sprintf(
		node, "%s join%s by %s and %s, %s", options->kind == JOIN_LEFT ? "left" : "inner",
		options->once ? ", once," : "", store_list_fields(node, options->keyed.by[LEFT]),
		store_list_fields(node, options->keyed.by[RIGHT]), bounds);
}

bool join_declare(gale_node *node, void *values)
{
	struct join_options *options = values;
	if (!check_inputs(node, options) || !check_bounds(node, options))
		return false;
	options->keyed.sides = SIDES;
	options->keyed.meaning = describe(node, options);
	gale_declare_passthrough(node, "default");
	if (!declare_columns(node, options))
		return false;
	for (size_t i = 0; i < options->defaults.count; i++)
		if (!read_default(node, options, options->defaults.keys[i],
				  options->defaults.items[i]))
			return false;
	return declare_time(node, options) && declare_marks(node, options);
}
