// SPDX-License-Identifier: BSD-3-Clause
// What aggregates do when the budget runs out.
#include <criterion/criterion.h>
#include <stdlib.h>

#include "tests/state/rig.h"

enum { FLOOD = 200000 };
static struct event *flood;

// Every other event is of key 0. The rest each have a key of their own.
static void make_flood(void)
{
	flood = gale_alloc(FLOOD, sizeof(*flood));
	for (uint32_t i = 0; i < FLOOD; i++)
		flood[i] = (struct event){ .time.ns = i, .size = i % 2 * i, .port = i % 1000 };
}

static void free_flood(void)
{
	free(flood);
}

TestSuite(budget, .init = make_flood, .fini = free_flood);

static struct rig run_flood(bool live, unsigned lcores, const char *first, const char *second)
{
	struct rig rig = { .events = flood, .count = FLOOD, .lcores = lcores, .live = live };
	rig_begin(&rig);
	gale_configure(rig.topology, "memory", "2M");
	rig_add(&rig, "aggregate", first);
	if (second)
		rig_add(&rig, "aggregate", second);
	rig_run(&rig);
	return rig;
}

static size_t overflow_rows(const struct rig *rig)
{
	size_t count = 0;
	for (size_t i = 0; i < rig->output.count; i++)
		count += strcmp(strrchr(rig->output.items[i], ' '), " true") == 0;
	return count;
}

Test(budget, a_live_flood_overflows_with_exact_totals)
{
	static const char *const aggregates[] = {
		"by=size",
		"by=size;by=word;window=1s",
		"by=size;idle=1s",
		"by=size;window=1s;compute.count=count;compute.ports=distinct(port)",
		"by=port;compute.count=count;compute.times=distinct(time)",
		"by=port;rows=1000;compute.count=count;compute.times=distinct(time)",
	};
	for (size_t i = 0; i < 3 * GALE_COUNT(aggregates); i++) {
		struct rig rig = run_flood(true, 1 + i % 3, aggregates[i / 3], NULL);
		cr_assert_null(rig.error, "%s", rig.error);
		cr_assert_eq(rig.counted, FLOOD, "%s", aggregates[i / 3]);
		cr_assert_lt(rig.output.count, FLOOD / 2);
		cr_assert_geq(overflow_rows(&rig), 1, "%s", aggregates[i / 3]);
		rig_free(&rig);
	}
}

Test(budget, the_keys_from_before_a_flood_stay_exact)
{
	struct rig rig = run_flood(true, 1, "by=size", NULL);
	cr_assert_str_eq(rig.output.items[0], "0 100000 false");
	cr_assert_eq(overflow_rows(&rig), 1);
	rig_free(&rig);
}

Test(budget, sliding_windows_overflow_too)
{
	struct rig rig = run_flood(true, 2, "by=size;window=300us;slide=100us", NULL);
	cr_assert_null(rig.error, "%s", rig.error);
	cr_assert_eq(rig.counted, 3 * FLOOD);
	cr_assert_geq(overflow_rows(&rig), 1);
	rig_free(&rig);
}

Test(budget, overflow_stays_marked_in_the_next_aggregate)
{
	struct rig rig =
		run_flood(true, 2, "by=size;by=small", "by=small;compute.count=sum(count)");
	cr_assert_null(rig.error, "%s", rig.error);
	cr_assert_eq(rig.counted, FLOOD);
	cr_assert_geq(overflow_rows(&rig), 1);
	rig_free(&rig);
}

Test(budget, a_run_on_files_stops_with_a_clear_error)
{
	for (unsigned lcores = 1; lcores <= 2; lcores++) {
		struct rig rig = run_flood(false, lcores, "by=size", NULL);
		cr_assert(rig.error && strstr(rig.error, "raise --memory"), "%s", rig.error);
		cr_assert_eq(rig.output.count, 0);
		rig_free(&rig);
	}
}

Test(budget, windows_that_close_give_their_memory_back)
{
	struct rig rig = run_flood(false, 1, "by=size;window=10us", NULL);
	cr_assert_null(rig.error, "%s", rig.error);
	cr_assert_eq(rig.counted, FLOOD);
	rig_free(&rig);
}
