// SPDX-License-Identifier: BSD-3-Clause
// Where a step of the system clock divides the kernel's stamps. libfaketime cannot move those.
#include "dataplane/port/timeline.h"

#include <criterion/criterion.h>

#define AT(milliseconds) (1700000000 * GALE_SECOND + (milliseconds)*GALE_MILLISECOND)

// The clock stepped between 1,000 ms and 6,000 ms, while the task was stalled.
static void check_split(int64_t step_ms, const int64_t stamps_ms[4], unsigned before,
			int64_t ends_ms)
{
	struct port_timeline timeline = {
		.step = { AT(1000), AT(6000), step_ms * GALE_MILLISECOND },
		.stepping = true,
		.ends = AT(6000),
	};
	const struct port_queue queue = { .watermark = AT(900) };
	gale_frame frames[4];
	for (size_t i = 0; i < GALE_COUNT(frames); i++)
		frames[i] = (gale_frame){ .time = AT(stamps_ms[i]) };
	cr_assert_eq(port_timeline_split(&timeline, &queue, frames, 4, AT(6001)), before);
	cr_assert_eq(timeline.ends, AT(ends_ms));
	for (size_t i = before; i < GALE_COUNT(frames); i++)
		cr_assert_not(
			port_timeline_missed_step(&timeline, frames[i].time, AT(6001 + step_ms)));
}

Test(port_timeline, a_burst_is_divided_at_the_step)
{
	check_split(-60000, (int64_t[]){ 1500, 3000, -56000, -55000 }, 2, 4000);
	check_split(-1000, (int64_t[]){ 1500, 3000, 2010, 4000 }, 2, 3010);
	check_split(60000, (int64_t[]){ 1500, 62000, 63000, 64000 }, 1, 2000);
	check_split(-60000, (int64_t[]){ -58000, -57000, -56000, -55000 }, 0, 2000);
}

Test(port_timeline, disorder_is_not_the_step)
{
	check_split(-60000, (int64_t[]){ 1500, 1450, 3000, 2000 }, 4, 6000);
}
