// SPDX-License-Identifier: BSD-3-Clause
// `top` after an aggregate, against a sort.
#include <criterion/criterion.h>
#include <inttypes.h>
#include <stdlib.h>

#include "tests/state/random.h"
#include "tests/state/rig.h"

enum { WINDOWS = 4, KEYS = 1000, COUNT = 8000 };

struct total {
	unsigned key;
	int64_t net, count;
};

static int compare_totals(const void *left, const void *right, void *smallest)
{
	const struct total *a = left, *b = right;
	if (a->net != b->net)
		return (a->net < b->net) == *(bool *)smallest ? -1 : 1;
	return (int)a->key - (int)b->key;
}

static struct lines model(const struct event *events, unsigned n, bool smallest)
{
	struct lines rows = { 0 };
	for (int64_t window = 0; window < WINDOWS; window++) {
		struct total totals[KEYS] = { 0 };
		for (const struct event *event = events; event < events + COUNT; event++) {
			struct total *total = &totals[event->port];
			if (event->time.ns / GALE_SECOND == window)
				*total = (struct total){ event->port, total->net + event->delta,
							 total->count + 1 };
		}
		qsort_r(totals, KEYS, sizeof(*totals), compare_totals, &smallest);
		for (unsigned i = 0, kept = 0; i < KEYS && (!n || kept < n); i++) {
			gale_text word = rig_word(totals[i].key);
			if (totals[i].count && ++kept)
				lines_add(&rows, "%" PRId64 " %u %.*s %" PRId64 " false",
					  window * GALE_SECOND, totals[i].key, (int)word.size,
					  word.data, totals[i].net);
		}
	}
	return rows;
}

Test(top, ranks_after_the_merge_with_ties_by_key)
{
	uint64_t random = 1;
	struct event *events = gale_alloc(COUNT, sizeof(*events));
	for (int64_t i = 0; i < COUNT; i++) {
		unsigned key = random_below(&random, KEYS);
		events[i] = (struct event){ .time.ns = i * WINDOWS * GALE_SECOND / COUNT,
					    .port = key,
					    .word = rig_word(key),
					    .delta = (int32_t)random_below(&random, 9) - 4 };
	}
	static const unsigned sizes[] = { 1, 10, 128, 300, 0 };
	for (unsigned round = 0; round < 4 * GALE_COUNT(sizes); round++) {
		unsigned n = sizes[round % GALE_COUNT(sizes)];
		bool smallest = round % 3 == 0;
		struct rig rig = { .events = events,
				   .count = COUNT,
				   .lcores = 1 + round % 4,
				   .tracked = round % 7 < 2 };
		rig_begin(&rig);
		rig_add(&rig, "aggregate", "by=port;by=word;window=1s;compute.net=sum(delta)");
		char *options =
			gale_sprintf("by=net;n=%u;smallest=%s", n, smallest ? "true" : "false");
		rig_add(&rig, "top", options);
		cr_assert(rig_run(&rig), "%s", rig.error);
		struct lines expected = model(events, n, smallest);
		lines_expect(&rig.output, &expected, options);
		lines_free(&expected);
		rig_free(&rig);
		free(options);
	}
	free(events);
}

Test(top, late_rows_are_ranked_apart)
{
	struct event events[3 * RIG_TURN];
	for (int64_t i = 0; i < 3 * RIG_TURN; i++)
		events[i] = (struct event){ .time.ns = i / RIG_TURN % 2 * GALE_SECOND,
					    .port = i % RIG_TURN ? i / RIG_TURN : 9 };
	for (unsigned lcores = 1; lcores <= 3; lcores++) {
		struct rig rig = { .events = events,
				   .count = GALE_COUNT(events),
				   .lcores = lcores };
		rig_begin(&rig);
		rig_add(&rig, "aggregate", "by=port;window=1s");
		rig_add(&rig, "top", "by=count;n=1");
		cr_assert(rig_run(&rig), "%s", rig.error);
		char *expected[] = { "0 0 49 false", "1000000000 1 49 false", "0 2 49 true" };
		lines_expect(&rig.output, &(struct lines){ expected, GALE_COUNT(expected) }, "top");
		rig_free(&rig);
	}
}

Test(top, ranks_by_text_and_doubles)
{
	const struct event events[] = {
		{ .word = { "b", 1 }, .real = -2.5 },
		{ .word = { "a", 1 }, .real = 7 },
		{ .word = { "b", 1 }, .real = -1 },
		{ .word = { "ab", 2 }, .real = 0 },
	};
	static const struct {
		const char *options;
		char *expected[4];
	} cases[] = {
		{ "by=real", { "a 7 1", "ab 0 1", "b -1 1", "b -2.5 1" } },
		{ "by=word;by=real", { "b -1 1", "b -2.5 1", "ab 0 1", "a 7 1" } },
	};
	for (size_t i = 0; i < GALE_COUNT(cases); i++) {
		struct rig rig = { .events = events, .count = GALE_COUNT(events) };
		rig_begin(&rig);
		rig_add(&rig, "aggregate", "by=word;by=real");
		rig_add(&rig, "top", cases[i].options);
		cr_assert(rig_run(&rig), "%s", rig.error);
		lines_expect(&rig.output, &(struct lines){ (char **)cases[i].expected, 4 },
			     cases[i].options);
		rig_free(&rig);
	}
}

Test(top, at_the_budget_a_live_run_keeps_the_best_and_another_stops)
{
	enum { ROWS = 50000 };
	struct event *events = gale_alloc(ROWS, sizeof(*events));
	for (int32_t i = 0; i < ROWS; i++)
		events[i] = (struct event){ .delta = i };
	for (int live = 0; live <= 1; live++) {
		struct rig rig = { .events = events, .count = ROWS, .live = live };
		rig_begin(&rig);
		gale_configure(rig.topology, "memory", "2M");
		rig_add(&rig, "top", "by=delta;n=0;window=1s");
		cr_assert_eq(rig_run(&rig), live);
		if (live)
			cr_assert(rig.output.count < ROWS &&
				  strstr(rig.output.items[0], " 49999 "));
		else
			cr_assert(strstr(rig.error, "raise --memory"), "%s", rig.error);
		rig_free(&rig);
	}
	free(events);
}
