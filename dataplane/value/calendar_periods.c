// SPDX-License-Identifier: BSD-3-Clause
// Implements gale/calendar.h: finds a period's first midnight in local time, and converts that.
#include <gale/calendar.h>
#include <gale/memory.h>

#include "dataplane/value/calendar.h"
#include "dataplane/value/zone.h"

enum { MONDAY_BEFORE_1970 = -3, MEAN_MONTH_SECONDS = 2629746 };

// No period with a number beyond this starts at a time that a gale_time can hold.
enum { FURTHEST_PERIOD = 1 << 20 };

struct gale_calendar {
	gale_calendar_unit unit;
	int64_t count;
	struct zone zone;
};

gale_calendar *gale_calendar_new(gale_calendar_unit unit, unsigned count, const char *zone,
				 const char **problem)
{
	gale_calendar *calendar = gale_alloc(1, sizeof(*calendar));
	*calendar = (gale_calendar){ unit, count };
	*problem = zone_from_option(&calendar->zone, zone);
	if (*problem == NULL)
		return calendar;
	gale_calendar_free(calendar);
	return NULL;
}

void gale_calendar_free(gale_calendar *calendar)
{
	if (calendar != NULL)
		free(calendar->zone.periods);
	free(calendar);
}

gale_time gale_calendar_start(const gale_calendar *calendar, int64_t period)
{
	const gale_time beyond = { period < 0 ? INT64_MIN : INT64_MAX };
	if (period < -FURTHEST_PERIOD || period > FURTHEST_PERIOD)
		return beyond;
	int64_t day = period * calendar->count;
	if (calendar->unit == GALE_WEEKS) {
		day = 7 * day + MONDAY_BEFORE_1970;
	} else if (calendar->unit == GALE_MONTHS) {
		const int64_t month = period * calendar->count + 12L * (1970 - FIRST_YEAR);
		if (month < 0 || month >= CALENDAR_MONTHS)
			return beyond;
		day = calendar_days_to((unsigned)month);
	}
	// Where the clocks show midnight twice, the day begins at the first.
	int64_t seconds = day * DAY_SECONDS, later;
	if (calendar->zone.count > 0)
		zone_resolve(&calendar->zone, seconds, &seconds, &later);
	gale_time start;
	return __builtin_mul_overflow(seconds, GALE_SECOND, &start.ns) ? beyond : start;
}

int64_t gale_calendar_period(const gale_calendar *calendar, gale_time time)
{
	static const int64_t mean_seconds[] = { [GALE_DAYS] = DAY_SECONDS,
						[GALE_WEEKS] = 7L * DAY_SECONDS,
						[GALE_MONTHS] = MEAN_MONTH_SECONDS };
	// The estimate is at most two periods out.
	int64_t period = time.ns / GALE_SECOND / (mean_seconds[calendar->unit] * calendar->count);
	while (gale_calendar_start(calendar, period).ns > time.ns)
		period--;
	for (int64_t next;
	     (next = gale_calendar_start(calendar, period + 1).ns) <= time.ns && next != INT64_MAX;)
		period++;
	return period;
}

gale_local_time gale_calendar_local(const gale_calendar *calendar, gale_time time)
{
	const struct zone_period *period = calendar->zone.periods;
	if (calendar->zone.count == 0)
		return (gale_local_time){ 0, "UTC" };
	const int64_t seconds = time.ns / GALE_SECOND - (time.ns % GALE_SECOND < 0);
	for (size_t count = calendar->zone.count; count > 1; count -= count / 2)
		period += period[count / 2].start <= seconds ? count / 2 : 0;
	return (gale_local_time){ period->offset, period->name };
}
