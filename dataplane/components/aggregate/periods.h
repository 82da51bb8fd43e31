// SPDX-License-Identifier: BSD-3-Clause
// How the options `window`, `slide` and `time_zone` cut time into numbered periods, one slide each.
#pragma once

#include <gale/calendar.h>
#include <gale/declare.h>

#include "times.h"

#define SHORTEST_PERIOD (10 * GALE_MICROSECOND)

// The options as the user wrote them, or NULL.
struct window_options {
	const char *window, *slide, *time_zone;
};

struct periods {
	int64_t length; // 0 without a window; with a calendar, the length of a long period
	gale_calendar *calendar; // or NULL; the component's `release` frees it
	int64_t span; // periods in a window
	const char *meaning; // in words, the same however the user spelt it
};

// Refuses the topology and returns false if the options are wrong.
bool periods_declare(struct periods *periods, const struct window_options *options,
		     gale_node *node);

static inline int64_t periods_find(const struct periods *periods, int64_t time)
{
	return periods->calendar ? gale_calendar_period(periods->calendar, (gale_time){ time })
				 : period_of(time, periods->length);
}

static inline int64_t periods_start(const struct periods *periods, int64_t period)
{
	return periods->calendar ? gale_calendar_start(periods->calendar, period).ns
				 : period_start(period, periods->length);
}

static inline int64_t periods_end(const struct periods *periods, int64_t period)
{
	return period == INT64_MAX ? INT64_MAX : periods_start(periods, period + 1);
}
