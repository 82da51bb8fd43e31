// SPDX-License-Identifier: BSD-3-Clause
// From a date to seconds since 1970. timegm is too slow to call for each row and takes a lock, so
// its answer for each month is kept.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

// A gale_time cannot hold a year outside these.
enum { FIRST_YEAR = 1677, LAST_YEAR = 2262, DAY_SECONDS = 86400 };

// The bias makes every answer positive, so that 0 can mean "not known yet".
enum { CALENDAR_BIAS = 1 << 20, CALENDAR_MONTHS = 12 * (LAST_YEAR + 1 - FIRST_YEAR) + 1 };

// Months are counted from January of FIRST_YEAR. Threads may race to store the same answer.
extern __attribute__((visibility("hidden"))) atomic_int calendar_days[CALENDAR_MONTHS];
int calendar_compute(unsigned month);

static inline int64_t calendar_days_to(unsigned month)
{
	const int days = atomic_load_explicit(&calendar_days[month], memory_order_relaxed);
	return (days ?: calendar_compute(month)) - CALENDAR_BIAS;
}

// Months are from 1 to 12 and days from 1 to 31. Returns false if there is no such day.
static inline bool calendar_midnight(unsigned year, unsigned month, unsigned day, int64_t *seconds)
{
	if (year < FIRST_YEAR || year > LAST_YEAR || !month || !day)
		return false;
	month += 12 * (year - FIRST_YEAR) - 1;
	const int64_t days = calendar_days_to(month) + day - 1;
	*seconds = DAY_SECONDS * days;
	return day <= 28 || days < calendar_days_to(month + 1);
}
