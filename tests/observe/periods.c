// SPDX-License-Identifier: BSD-3-Clause
// Periods, quantiles and the stall log, against plain recomputation.
#include <math.h>
#include <stdlib.h>

#include <criterion/criterion.h>

#include "control/observe/describe.h"
#include "control/observe/fields.h"

Test(observe, periods_equal_differences_of_the_totals)
{
	enum { SECONDS = 200, WORDS = 5 };
	uint64_t totals[SECONDS + 1][WORDS] = { 0 }, got[WORDS];
	unsigned short seed[3] = { 1 };
	struct series series = { 0 };
	for (unsigned now = 1; now <= SECONDS; now++) {
		for (unsigned word = 0; word < WORDS; word++)
			totals[now][word] =
				totals[now - 1][word] + (nrand48(seed) % 3 ? 0 : nrand48(seed));

		// Just before this second closes, the minute is it and the 59 before.
		const unsigned start = now > SERIES_SECONDS ? now - SERIES_SECONDS : 0;
		series_minute(&series, totals[now], got, sizeof(got));
		for (unsigned word = 0; word < WORDS; word++)
			cr_assert_eq(got[word], totals[now][word] - totals[start][word]);

		series_close_second(&series, totals[now], sizeof(got));
		const unsigned age = nrand48(seed) % series_length(&series);
		series_second(&series, age, got, sizeof(got));
		for (unsigned word = 0; word < WORDS; word++)
			cr_assert_eq(got[word],
				     totals[now - age][word] - totals[now - age - 1][word]);
	}
	series_clear(&series);
}

Test(observe, quantiles_are_within_three_percent)
{
	enum { SAMPLES = 5000 };
	static const struct {
		const char *name;
		unsigned rank;
	} wanted[] = { { "p50", 2500 }, { "p99", 4950 }, { "p999", 4995 }, { "max", 5000 } };
	unsigned short seed[3] = { 2 };
	for (unsigned trial = 0; trial < 200; trial++) {
		struct histogram histogram = { 0 };
		int64_t sorted[SAMPLES];
		double value = exp2(30 * erand48(seed));
		for (unsigned i = 0; i < SAMPLES; i++) {
			value *= 1 + erand48(seed) / 400;
			histogram_record(&histogram, sorted[i] = (int64_t)value, 1);
		}
		json_t *summary = describe_histogram(&histogram, histogram.max.value);
		cr_assert_eq(integer_at(summary, "count"), SAMPLES);
		for (size_t i = 0; i < GALE_COUNT(wanted); i++)
			cr_assert_float_eq(number_at(summary, wanted[i].name) /
						   sorted[wanted[i].rank - 1],
					   1, 0.03);
		json_decref(summary);
	}
}

Test(observe, an_old_maximum_leaves_the_last_second)
{
	static struct task_reading reading;
	struct series series = { 0 };
	histogram_record(&reading.service, 1000003, 1);
	series_close_second(&series, &reading, sizeof(reading));
	histogram_record(&reading.service, 20, 1);
	series_close_second(&series, &reading, sizeof(reading));

	json_t *task = json_object();
	describe_task(task, &series, &reading);
	cr_assert_eq(integer_at(member(task, "service_ns"), "max"), 1000003);
	cr_assert_eq(integer_at(member(member(task, "last_second"), "service_ns"), "max"), 20);
	json_decref(task);
	series_clear(&series);
}

static void add_stall(struct stall_log *log, int64_t second, int64_t ms, uint32_t task)
{
	const struct stall stall = { { second * GALE_SECOND },
				     ms * GALE_MILLISECOND,
				     task,
				     task ? STALL_COMPUTING : STALL_PREEMPTED };
	stall_log_add(log, &(struct logged_stall){ stall });
}

static bool has_stall(const struct stall_log *log, int64_t ms)
{
	for (unsigned i = 0; i < log->count; i++)
		if (log->entries[i].stall.ns == ms * GALE_MILLISECOND)
			return true;
	return false;
}

Test(observe, neither_a_neighbour_nor_the_past_crowds_out_a_stall)
{
	struct stall_log log = { 0 };
	add_stall(&log, 0, 2, 7);
	for (int64_t ms = 100; ms <= 1000; ms++)
		add_stall(&log, 1, ms, 0);
	add_stall(&log, 3600, 5, 0);
	cr_assert_eq(log.count, STALL_LOG_SIZE);
	cr_assert(has_stall(&log, 2) && has_stall(&log, 1000) && has_stall(&log, 5));
	cr_assert_not(has_stall(&log, 900));
}
