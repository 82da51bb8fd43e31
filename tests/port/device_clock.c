// SPDX-License-Identifier: BSD-3-Clause
// Hardware timestamps as the time of day.
#include <stdlib.h>

#include <criterion/criterion.h>

#include "dataplane/port/device_clock.h"

static const int64_t epoch = 1700000000 * GALE_SECOND;

// A clock of 156.25 MHz that had long been running.
static struct clock_reading at(int64_t ns)
{
	return (struct clock_reading){ (UINT64_C(1) << 60) + ns * 10 / 64, GALE_SECOND + ns,
				       epoch + ns };
}

Test(device_clock, converts_stamps_on_both_sides_of_the_last_reading)
{
	struct device_clock clock = { 0 };
	cr_assert_not(device_clock_follow(&clock, at(0)));
	for (int64_t ns = 20 * GALE_MILLISECOND; ns < 60 * GALE_SECOND; ns += GALE_SECOND / 5) {
		cr_assert(device_clock_follow(&clock, at(ns)));
		for (int64_t stamp = ns - GALE_MILLISECOND; stamp < ns + 10000000;
		     stamp += 3000001) {
			int64_t time = device_clock_time(&clock, at(stamp).ticks,
							 epoch + ns + GALE_SECOND);
			cr_assert_leq(llabs(time - (epoch + stamp)), 10);
		}
	}
}

Test(device_clock, a_clock_that_stands_still_is_not_used)
{
	struct device_clock clock = { 0 };
	cr_expect_not(device_clock_follow(&clock, (struct clock_reading){ 7, 1, 1 }));
	cr_expect_not(device_clock_follow(&clock, (struct clock_reading){ 7, 1000, 1000 }));
}

Test(device_clock, survives_a_reset)
{
	struct device_clock clock = { 0 };
	device_clock_follow(&clock, at(0));
	device_clock_follow(&clock, at(GALE_SECOND));
	int64_t now = epoch + 2 * GALE_SECOND;
	cr_expect_eq(device_clock_time(&clock, 5, now), now);

	device_clock_follow(&clock, (struct clock_reading){ 0, 3 * GALE_SECOND, now });
	cr_expect_leq(llabs(device_clock_time(&clock, 1000, now + GALE_SECOND) - (now + 6400)), 1);
}
