// SPDX-License-Identifier: BSD-3-Clause
// Saves the clocks of parse, and the times that settle the year or the repeated hour of the next.
// A task's origins stay together, since its watermark is the furthest of theirs.
#include "origins.h"

struct saved_origin {
	gale_event_clock clock;
	gale_text name;
	gale_text field; // a field of times; or empty, in the row that is for the clock
	gale_time previous;
	bool year_from_clock;

	bool unnamed, current;
};

struct saved_leader {
	gale_event_clock clock;
	gale_time others, published;
	bool has_start;
};

static void save_origin(const struct parse_origins *origins, const struct parse_origin *origin,
			gale_out *out)
{
	struct saved_origin row = { origin->clock, .unnamed = origin == origins->unnamed,
				    .current = origin == origins->current };
	if (!row.unnamed)
		row.name = gale_table_text(origins->named, origin);
	GALE_EMIT(out, GALE_UNANCHORED, row);
	for (size_t i = 0; i < origins->options->fields.count; i++) {
		const struct parsed_field *field = &origins->options->parsed[i];
		row.field = (gale_text){ field->name, strlen(field->name) };
		row.previous = origin->times[i].previous;
		row.year_from_clock = origin->times[i].year_from_clock;

		if (field->kind == GALE_TIME)
			GALE_EMIT(out, GALE_UNANCHORED, row);
	}
}

// A rebalance starts new clocks, since the origins are then divided in another way.
static gale_step save_origins(gale_task *task, gale_out *out, void *argument)
{
	struct parse_origins *origins = argument;
	if (gale_is_rebalancing(task))
		return GALE_DONE;
	for (struct parse_origin *origin;
	     origins->named && (origin = gale_table_next(origins->named, &origins->saving));) {
		save_origin(origins, origin, out);
		if (gale_out_blocked(out) || gale_should_yield(task))
			return GALE_BUSY;
	}
	origins->saving = (gale_table_cursor){ 0 };
	save_origin(origins, origins->unnamed, out);
	return GALE_DONE;
}

// After an edit of `lateness`, the clock starts afresh.
static gale_event_clock with_lateness(gale_event_clock saved, int64_t lateness)
{
	if (saved.lateness == lateness)
		return saved;
	gale_event_clock clock = gale_event_clock_new(lateness);
	clock.steps = saved.steps;
	return clock;
}

static void load_time(const struct parse_origins *origins, struct parse_origin *origin,
		      const struct saved_origin *row)
{
	for (size_t i = 0; i < origins->options->fields.count; i++) {
		const char *name = origins->options->parsed[i].name;
		if (strlen(name) == row->field.size &&
		    memcmp(name, row->field.data, row->field.size) == 0) {
			origin->times[i].previous = row->previous;
			origin->times[i].year_from_clock = row->year_from_clock;
		}
	}
}

// Where several old tasks meet in one, the clock that is furthest behind makes no row late.
static bool load_origins(gale_task *task, const void *rows, unsigned count, void *argument)
{
	(void)task;
	struct parse_origins *origins = argument;
	for (const struct saved_origin *row = rows; count--; row++) {
		if (!origins->named && !row->current)
			continue;
		struct parse_origin *origin = row->unnamed || !origins->named
						      ? origins->unnamed
						      : origins_find(origins, row->name);
		if (row->field.size)
			load_time(origins, origin, row);
		else if (!origin->clock.stamps ||
			 (row->clock.stamps && row->clock.reached < origin->clock.reached))
			origin->clock = with_lateness(row->clock, origins->options->lateness);
		if (row->current)
			origins->current = origin;
	}
	return true;
}

static gale_step save_leader(gale_task *task, gale_out *out, void *argument)
{
	const struct parse_origins *origins = argument;
	if (!gale_is_rebalancing(task))
		GALE_EMIT(out, GALE_UNANCHORED,
			  (struct saved_leader){ origins->leader, origins->others,
						 origins->published, origins->has_start });
	return GALE_DONE;
}

static bool load_leader(gale_task *task, const void *rows, unsigned count, void *argument)
{
	(void)task;
	struct parse_origins *origins = argument;
	for (const struct saved_leader *row = rows; count--; row++) {
		if (!origins->loaded || row->others.ns < origins->others.ns) {
			origins->leader = row->clock;
			origins->others = row->others;
			origins->published = row->published;
		}
		origins->loaded = true;
		origins->has_start |= row->has_start;
	}
	return true;
}

static const gale_store stores[] = {
	{ "origins",
	  .schema = GALE_FIELDS(struct saved_origin, name, field, previous, year_from_clock,
				unnamed, current),
	  .opaque_size = sizeof(gale_event_clock), .version = GALE_EVENT_CLOCK_VERSION,
	  .routing = GALE_TO_ANY, .save = save_origins, .load = load_origins },
	{ "leader", .schema = GALE_FIELDS(struct saved_leader, others, published, has_start),
	  .opaque_size = sizeof(gale_event_clock), .version = GALE_EVENT_CLOCK_VERSION,
	  .routing = GALE_TO_ANY, .save = save_leader, .load = load_leader },
};

void origins_keep(struct parse_origins *origins, gale_task *task)
{

	for (size_t i = 0; i < GALE_COUNT(stores); i++) {
		gale_store store = stores[i];
		store.argument = origins;
		gale_keep(task, store);
	}
}
