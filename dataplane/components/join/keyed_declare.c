// SPDX-License-Identifier: BSD-3-Clause
// The parts of `declare` that join, dedupe and delta share.
#include "keyed.h"

#include "dataplane/components/stores.h"

void keyed_declare_input(gale_node *node, unsigned side)
{
	const gale_schema *schema = gale_offered(node, side);
	for (const gale_field *field = schema->fields; field < schema->fields + schema->count;
	     field++)
		if (field->event_time || field->role == GALE_ROLE_BEHIND ||
		    gale_field_is_mark(field))
			gale_use_in(node, NULL, side, field->name);
}

bool keyed_declare_role(gale_node *node, unsigned stream, gale_field field)
{
	return gale_schema_role(gale_offered(node, LEFT), field.role) ||
	       gale_declare_field(node, stream, field);
}

bool keyed_is_column(const gale_field *field)
{
	return !field->hidden && field->role != GALE_ROLE_BEHIND && !gale_field_is_mark(field);
}

const gale_field keyed_overflow_mark = {
	"overflow", GALE_BOOL, .role = GALE_MARK_OVERFLOW,
	.help = "the row did not fit in memory, and took no part"
};

static bool choose_order(gale_node *node, struct keyed_options *options, bool prefers_arrival)
{
	const bool timed = gale_schema_event_time(gale_offered(node, 0));
	// Only rows in the order of one source arrive alike on any number of cores.
	const bool in_order = gale_offered_inputs(node) == 1 && !gale_offered_order(node);
	options->forgets = gale_option_given(node, "within");
	options->by_clock = options->forgets && !timed;
	if (options->by_clock && gale_offered_stored(node))
		return gale_refuse(
			node, "within",
			"its input has no event time, and the clock would only measure how "
			"fast the files are read; give parse a \"time\", or leave this out");
	if (gale_option_given(node, "order")) {
		if (options->order == ORDER_TIME && !timed)
			return gale_refuse(node, "order", "its input has no event time");
	} else if (timed) {
		options->order = in_order && prefers_arrival ? ORDER_ARRIVAL : ORDER_TIME;
	} else {
		// Totals all come at the end, so they can wait there to be sorted by their values.
		options->order =
			gale_offered_order(node) && !options->by_clock ? ORDER_TIME : ORDER_ARRIVAL;
	}

	options->ties_by_arrival = in_order;
	if (options->order == ORDER_TIME) {
		gale_declare_traits(node,
				    GALE_REORDERS | (in_order ? GALE_ORDERED : GALE_UNORDERED));
		if (gale_offered_inputs(node) > 1)
			gale_declare_traits(node, GALE_ALIGNS);
		return true;
	}
	gale_declare_traits(node, GALE_ORDERED);
	// One task reads files that have to stay in order, and one task here keeps them so.
	if (!gale_offered_live(node))
		gale_declare_parallelism(node, 1);
	return true;
}

bool keyed_declare_single(gale_node *node, struct keyed_options *options, bool prefers_arrival,
			  gale_list streams)
{
	if (!gale_declare_key(node, "by", options->by[LEFT]) ||
	    !choose_order(node, options, prefers_arrival))
		return false;
	options->sides = 1;
	options->meaning = gale_node_sprintf(
		node, "by %s, in order of %s, within %s",
		store_list_fields(node, options->by[LEFT]), ORDER_CHOICES[options->order],
		options->forgets ? keyed_duration_text(node, options->within) : "any time");
	for (unsigned input = 0; input < gale_offered_inputs(node); input++)
		keyed_declare_input(node, input);
	for (unsigned stream = 0; stream < streams.count; stream++) {
		gale_declare_passthrough(node, streams.items[stream]);
		if (gale_offered_live(node) &&
		    !keyed_declare_role(node, stream, keyed_overflow_mark))
			return false;
	}
	return true;
}

const char *keyed_duration_text(gale_node *node, int64_t ns)
{
	static const char *const units[] = { "ns", "us", "ms", "s" };
	size_t unit = 0;
	for (; unit + 1 < GALE_COUNT(units) && ns % 1000 == 0; unit++)
		ns /= 1000;
	return gale_node_sprintf(node, "%lld%s", (long long)ns, units[unit]);
}
