// SPDX-License-Identifier: BSD-3-Clause
// See origins.h.
#include "origins.h"

#include <stdlib.h>
#include <sys/param.h>

#include <gale/duration.h>

// Beyond this many, each new origin replaces an old one, which starts afresh if it comes again.
enum { MOST_ORIGINS = 4096 };

static void start(struct parse_origin *origin, const struct parse_options *options)
{
	origin->clock = gale_event_clock_new(options->lateness);
	origin->heard_at = 0;
	for (size_t i = 0; i < options->fields.count; i++)
		origin->times[i] = gale_time_reader_new(options->times);
}

void origins_prepare(struct parse_origins *origins, gale_task *task, bool named)
{
	const struct parse_options *options = gale_options(task);
	const size_t size =
		sizeof(struct parse_origin) + options->fields.count * sizeof(gale_time_reader);
	origins->options = options;
	origins->current = origins->unnamed = gale_alloc(1, size);
	origins->named = named ? gale_table_new(task, GALE_TEXT_KEY, size) : NULL;
	origins->others.ns = origins->published.ns = INT64_MIN;
	start(origins->unnamed, options);
	origins_hear(origins, gale_clock());
	origins_keep(origins, task);
}

void origins_free(struct parse_origins *origins)
{
	if (origins->named != NULL)
		gale_table_free(origins->named);
	free(origins->unnamed);
}

static void evict_one(struct parse_origins *origins)
{
	void *origin;
	while ((origin = gale_table_next(origins->named, &origins->eviction)) == NULL)
		origins->eviction = (gale_table_cursor){ 0 };
	gale_table_remove(origins->named, origin);
}

// Only the clock that is furthest on can say that all later stamps are strays.
static const gale_event_clock *furthest_clock(const struct parse_origins *origins)
{
	const gale_event_clock *own = &origins->current->clock;
	return gale_event_clock_watermark(own).ns >= origins->others.ns ? own : &origins->leader;
}

static gale_time furthest_watermark(const struct parse_origins *origins)
{
	const gale_time own = gale_event_clock_watermark(&origins->current->clock);
	return own.ns > origins->others.ns ? own : origins->others;
}

struct parse_origin *origins_find(struct parse_origins *origins, gale_text name)
{
	void *found;
	gale_table_find(origins->named, &name, 0, 1, &found);
	if (found == NULL) {
		if (gale_table_count(origins->named) == MOST_ORIGINS)
			evict_one(origins);
		if (gale_table_add(origins->named, &name, 0, 1, &found))
			start(found, origins->options);
	}
	return found ?: origins->unnamed;
}

// The clocks are read first, since a new origin may take the place of the current one.
void origins_select(struct parse_origins *origins, gale_text name)
{
	const gale_event_clock leader = *furthest_clock(origins);
	const gale_time others = furthest_watermark(origins);
	struct parse_origin *found = origins_find(origins, name);
	if (found == origins->current && gale_event_clock_watermark(&found->clock).ns >= others.ns)
		return;
	origins->leader = leader;
	origins->others = others;
	origins->current = found;
}

// Returns the next origin that has a name, or NULL.
static struct parse_origin *next(const struct parse_origins *origins, gale_table_cursor *cursor)
{
	return origins->named != NULL ? gale_table_next(origins->named, cursor) : NULL;
}

void origins_hear(struct parse_origins *origins, int64_t now)
{
	if (origins->options->live && now - origins->heard_at >= GALE_ORIGIN_PATIENCE)
		origins->woke_at = now;
	origins->heard_at = now;
}

// The time that every partition has reached, except those that are idle. Lines that were written
// together come one partition after another, so after a silence each gets time to bring its share.
// A filter may have dropped a partition's next line, which shows once the input has passed it.
static int64_t slowest_watermark(const struct parse_origins *origins, const gale_task *task)
{
	const int64_t now = gale_clock(), input = gale_input_watermark(task).ns;
	if (input == INT64_MIN || now - origins->woke_at < GALE_ORIGIN_PATIENCE)
		return INT64_MIN;
	int64_t least = INT64_MAX;
	gale_table_cursor cursor = { 0 };
	for (const struct parse_origin *origin; (origin = next(origins, &cursor)) != NULL;) {
		const bool recent =
			origins->options->live && now - origin->heard_at < GALE_ORIGIN_PATIENCE;
		if (origin->heard_at && (recent || origin->next.ns >= input))
			least = MIN(least, gale_event_clock_watermark(&origin->clock).ns);
	}
	return least;
}

void origins_publish(struct parse_origins *origins, gale_task *task)
{
	// Lines may be out of order by the lateness, so the run before a restart may have read some
	// that are up to that much later than this run's first.
	const gale_time start = gale_timeline_start(task);
	if (!origins->has_start && start.ns != INT64_MIN) {
		origins->has_start = true;
		const int64_t last = gale_after(start.ns, origins->options->lateness);
		gale_report_gap(task, GALE_GAP_REPEATED, start, (gale_time){ gale_after(last, 1) });
	}
	if (!origins->options->partitioned) {
		gale_event_clock_publish(task, furthest_clock(origins));
		return;
	}
	const int64_t slowest = slowest_watermark(origins, task);
	origins->published.ns =
		MAX(origins->published.ns, MIN(slowest, furthest_watermark(origins).ns));
	gale_advance(task, origins->published);
}

void origins_step(struct parse_origins *origins, gale_task *task, gale_time time)
{
	// If no window has closed since that time, only this partition's clock was wrong.
	if (origins->options->partitioned && time.ns >= origins->published.ns) {
		origins->current->clock = gale_event_clock_new(origins->options->lateness);
		origins->others = origins->published;
		return;
	}
	origins->has_start = true;
	origins->published.ns = INT64_MIN;
	gale_advance(task, origins->others);
	gale_event_clock_step(task, &origins->current->clock);
	// The clock knows only what its own origin has covered.
	if (origins->others.ns > time.ns)
		gale_report_gap(task, GALE_GAP_REPEATED, time, origins->others);
	// The other clocks belong to the timeline that has ended. They start again, so that a step
	// that several logs of one host share is taken once.
	origins->others.ns = INT64_MIN;
	gale_table_cursor cursor = { 0 };
	for (struct parse_origin *origin; (origin = next(origins, &cursor)) != NULL;)
		if (origin != origins->current)
			origin->clock = gale_event_clock_new(origins->options->lateness);
}

void origins_advance(struct parse_origins *origins, gale_task *task, gale_time time)
{
	origins->published.ns = MAX(origins->published.ns, time.ns);
	if (time.ns <= furthest_watermark(origins).ns)
		return;
	origins->leader = *furthest_clock(origins);
	origins->others = time;
	gale_advance(task, time);
}

void origins_finish(const struct parse_origins *origins, gale_task *task)
{
	gale_event_clock_finish(task, furthest_clock(origins));
}
