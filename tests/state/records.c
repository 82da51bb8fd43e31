// SPDX-License-Identifier: BSD-3-Clause
// Records that end by count, idleness or age.
#include <criterion/criterion.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "tests/state/random.h"
#include "tests/state/rig.h"

#define SPAN "compute.count=count;compute.first=min(time);compute.last=max(time)"
#define NEVER (INT64_MAX / 2)

struct limits {
	int64_t rows, idle, max_age;
};

struct open_record {
	int64_t count, first, last;
};

static void end_record(struct lines *rows, unsigned key, struct open_record *record,
		       const char *reason, int64_t ended)
{
	gale_text word = rig_word(key);
	lines_add(rows, "%u %.*s %" PRId64 " %" PRId64 " %" PRId64 " %s %" PRId64, key,
		  (int)word.size, word.data, record->count, record->first, record->last, reason,
		  ended);
	record->count = 0;
}

static void expire(struct lines *rows, struct limits limits, unsigned key,
		   struct open_record *record, int64_t now)
{
	int64_t idle = record->last + limits.idle, old = record->first + limits.max_age;
	if (record->count && now >= MIN(idle, old))
		end_record(rows, key, record, old <= idle ? "max_age" : "idle", MIN(idle, old));
}

// For events in the order of their times.
static struct lines model(const struct rig *rig, struct limits limits, unsigned keys)
{
	struct lines rows = { 0 };
	struct open_record *records = gale_alloc(keys, sizeof(*records));
	for (const struct event *event = rig->events; event < rig->events + rig->count; event++) {
		struct open_record *record = &records[event->port];
		expire(&rows, limits, event->port, record, event->time.ns);
		if (!record->count++)
			record->first = event->time.ns;
		record->last = event->time.ns;
		if (record->count == limits.rows)
			end_record(&rows, event->port, record, "rows", event->time.ns);
	}
	int64_t watermark = rig_watermark(rig, rig->count - 1);
	for (unsigned key = 0; key < keys; key++) {
		expire(&rows, limits, key, &records[key], watermark);
		if (records[key].count)
			end_record(&rows, key, &records[key], "end",
				   MAX(records[key].last, watermark));
	}
	free(records);
	lines_sort(&rows);
	return rows;
}

static void add_limit(char **options, const char *name, int64_t limit, const char *unit)
{
	if (limit == NEVER)
		return;
	char *longer = gale_sprintf("%s;%s=%" PRId64 "%s", *options, name, limit, unit);
	free(*options);
	*options = longer;
}

static void agree_with_model(uint64_t seed)
{
	uint64_t random = seed;
	unsigned chosen = 1 + seed % 7, keys = 1 << random_below(&random, 10);
	struct limits limits = {
		.rows = chosen & 1 ? 1 + random_below(&random, 9) : NEVER,
		.idle = chosen & 2 ? 10000 + random_below(&random, 100000) : NEVER,
		.max_age = chosen & 4 ? 10000 + random_below(&random, 1000000) : NEVER,
	};
	struct rig rig = { .count = 1 + random_below(&random, 5000),
			   .lateness = random_below(&random, 50000),
			   .tracked = random_below(&random, 2),
			   .rebalance_to = random_below(&random, 2) * random_below(&random, 5) };
	struct event *events = gale_alloc(rig.count, sizeof(*events));
	int64_t now = -50000;
	for (size_t i = 0; i < rig.count; i++) {
		now += random_below(&random, 2000) ? random_below(&random, 2000)
						   : 1000000 * GALE_SECOND;
		unsigned key = random_below(&random, keys);
		events[i] = (struct event){ .time.ns = now, .port = key, .word = rig_word(key) };
	}
	rig.events = events;
	rig_begin(&rig);
	char *options = gale_sprintf("by=port;by=word;" SPAN ";parallelism=%u",
				     1 + random_below(&random, 4));
	add_limit(&options, "rows", limits.rows, "");
	add_limit(&options, "idle", limits.idle, "ns");
	add_limit(&options, "max_age", limits.max_age, "ns");
	rig_add(&rig, "aggregate", options);
	cr_assert(rig_run(&rig), "%s: %s", options, rig.error);
	cr_assert_not(rig.acked_early, "%s", options);

	struct lines expected = model(&rig, limits, keys);
	lines_sort(&rig.output);
	lines_expect(&rig.output, &expected, options);
	lines_free(&expected);
	rig_free(&rig);
	free(events), free(options);
}

Test(records, random_ones_agree_with_a_model)
{
	const char *more = getenv("GALE_TEST_SEEDS");
	for (uint64_t seed = 0; seed < (more ? strtoull(more, NULL, 10) : 42); seed++)
		agree_with_model(seed);
}

// Runs flow export's limits, and checks that the totals are exact and no record is too long.
static void export_flows(struct rig *rig)
{
	rig_begin(rig);
	rig_add(rig, "aggregate", SPAN ";by=size;idle=30s;max_age=300s");
	cr_assert(rig_run(rig), "%s", rig->error);
	cr_assert_eq(rig->counted, rig->count);
	int64_t longest = 0;
	for (size_t i = 0; i < rig->output.count; i++) {
		char *rest = strchr(strchr(rig->output.items[i], ' ') + 1, ' ');
		int64_t first = strtoll(rest, &rest, 10), last = strtoll(rest, NULL, 10);
		longest = MAX(longest, last - first);
	}
	cr_assert_lt(longest, 300 * GALE_SECOND);
}

Test(records, a_packet_every_7_s_gives_no_record_over_300_s)
{
	struct event events[1000 / 7 + 1];
	for (size_t i = 0; i < GALE_COUNT(events); i++)
		events[i] = (struct event){ .time.ns = (int64_t)i * 7 * GALE_SECOND };
	struct rig rig = { .events = events, .count = GALE_COUNT(events) };
	export_flows(&rig);
	char *expected[] = {
		"0 43 0 294000000000 max_age 300000000000",
		"0 43 301000000000 595000000000 max_age 601000000000",
		"0 43 602000000000 896000000000 max_age 902000000000",
		"0 14 903000000000 994000000000 end 994000000000",
	};
	lines_expect(&rig.output, &(struct lines){ expected, GALE_COUNT(expected) }, "records");
	rig_free(&rig);
}

Test(records, time_that_runs_backwards_loses_nothing)
{
	struct event events[4000];
	for (int64_t i = 0; i < 4000; i++)
		events[i] =
			(struct event){ .time.ns = (i < 2000 ? 5000 + i : 4000 - i) * GALE_SECOND };
	struct rig rig = { .events = events, .count = GALE_COUNT(events) };
	export_flows(&rig);
	cr_assert_lt(rig.output.count, 20);
	rig_free(&rig);
}

// Time stops a second after the last ten expire, and the spout ends only once they are out.
Test(records, ten_flows_in_a_huge_table_are_out_within_a_second)
{
	enum { FLOOD = 200000, COUNT = FLOOD + 10 };
	struct event *events = gale_alloc(COUNT, sizeof(*events));
	for (uint32_t i = 0; i < COUNT; i++)
		events[i] =
			(struct event){ .time.ns = i < FLOOD ? 0 : 100 * GALE_SECOND, .size = i };
	struct rig rig = { .events = events,
			   .count = COUNT,
			   .live = true,
			   .linger_at = 131 * GALE_SECOND,
			   .linger_for = COUNT };
	export_flows(&rig);
	for (size_t i = FLOOD; i < COUNT; i++)
		cr_assert(strstr(rig.output.items[i], " idle 130000000000"), "%s",
			  rig.output.items[i]);
	rig_free(&rig);
	free(events);
}

Test(records, without_event_time_the_clock_ends_them)
{
	const struct event events[] = { { .port = 1 }, { .port = 2 } };
	struct rig rig = { .events = events, .count = 2, .no_event_time = true, .linger_for = 2 };
	rig_begin(&rig);
	rig_add(&rig, "aggregate", "by=port;idle=20ms");
	cr_assert(rig_run(&rig), "%s", rig.error);
	cr_assert(strstr(rig.output.items[1], " 1 idle "), "%s", rig.output.items[1]);
	rig_free(&rig);
}
