// SPDX-License-Identifier: BSD-3-Clause
// Periods, quantiles and the stall log, against plain recomputation.
#include <math.h>
#include <stdlib.h>

#include <criterion/criterion.h>

#include "control/observe/monitor.h"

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
	static const unsigned ranks[] = { 2500, 4950, 4995, 5000 };
	unsigned short seed[3] = { 2 };
	for (unsigned trial = 0; trial < 200; trial++) {
		struct monitor_totals totals = { 0 };
		int64_t sorted[SAMPLES];
		double value = exp2(30 * erand48(seed));
		for (unsigned i = 0; i < SAMPLES; i++) {
			value *= 1 + erand48(seed) / 400;
			histogram_record(&totals.first, sorted[i] = (int64_t)value, 1);
		}
		struct snapshot_period periods[SNAPSHOT_SPANS];
		monitor_periods(periods, &(struct series){ 0 }, &totals, sizeof(totals));
		const struct snapshot_histogram *summary = &periods[WHOLE_RUN].first;
		const double found[] = { summary->p50, summary->p99, summary->p999, summary->max };
		cr_assert_eq(summary->count, SAMPLES);
		for (size_t i = 0; i < GALE_COUNT(ranks); i++)
			cr_assert_float_eq(found[i] / sorted[ranks[i] - 1], 1, 0.03);
	}
}

Test(observe, an_old_maximum_leaves_the_last_second)
{
	static struct monitor_totals totals;
	struct series series = { 0 };
	histogram_record(&totals.second, 1000003, 1);
	series_close_second(&series, &totals, sizeof(totals));
	histogram_record(&totals.second, 20, 1);
	series_close_second(&series, &totals, sizeof(totals));

	struct snapshot_period periods[SNAPSHOT_SPANS];
	monitor_periods(periods, &series, &totals, sizeof(totals));
	cr_assert_eq(periods[WHOLE_RUN].service_ns.max, 1000003);
	cr_assert_eq(periods[LAST_SECOND].service_ns.max, 20);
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
