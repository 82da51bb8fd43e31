// SPDX-License-Identifier: BSD-3-Clause
// Asks the C library where a month starts.
#include "dataplane/value/calendar.h"

#include <time.h>

atomic_int calendar_days[CALENDAR_MONTHS];

__attribute__((cold)) int calendar_compute(unsigned month)
{
	// At noon, the leap seconds that some time zones count cannot change the day.
	struct tm noon = { .tm_year = FIRST_YEAR - 1900,
			   .tm_mon = (int)month,
			   .tm_mday = 1 + CALENDAR_BIAS,
			   .tm_hour = 12 };
	const int days = (int)(timegm(&noon) / DAY_SECONDS);
	atomic_store_explicit(&calendar_days[month], days, memory_order_relaxed);
	return days;
}
