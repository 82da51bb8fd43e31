// SPDX-License-Identifier: BSD-3-Clause
// Cuts time into days, weeks or months as the clocks of a time zone show them, so that a day can
// last 23 or 25 hours. A calendar never changes, so threads may share it.
#pragma once

#include <gale/schema.h>

typedef enum { GALE_DAYS, GALE_WEEKS, GALE_MONTHS } gale_calendar_unit;

enum { GALE_CALENDAR_MOST_UNITS = 1000 };

typedef struct gale_calendar gale_calendar;

// Each period lasts `count` units, from 1 to GALE_CALENDAR_MOST_UNITS. Period 0 begins on 1 January
// 1970 or, for weeks, on the Monday before. `zone` is a name such as Europe/Berlin, an offset such
// as +02:00, "local", or NULL for UTC. If it is wrong, this returns NULL and sets *problem.
GALE_API gale_calendar *gale_calendar_new(gale_calendar_unit unit, unsigned count, const char *zone,
					  const char **problem);
GALE_API void gale_calendar_free(gale_calendar *calendar); // accepts NULL

// Returns the number of the period that contains a time.
GALE_API int64_t gale_calendar_period(const gale_calendar *calendar, gale_time time);

// Returns INT64_MIN or INT64_MAX if the period starts before or after all that a time can hold.
GALE_API gale_time gale_calendar_start(const gale_calendar *calendar, int64_t period);

typedef struct {
	int32_t offset; // seconds east of UTC
	const char *name; // such as CEST; empty if the zone is only an offset
} gale_local_time;

// How the zone's clocks stand at a time.
GALE_API gale_local_time gale_calendar_local(const gale_calendar *calendar, gale_time time);

// For declare. The first says that the component's windows are this calendar's periods, whose
// lengths differ from the `period` of their field. The calendar must last until `release`.
// The second returns the calendar of the first input's windows, or NULL.
GALE_API void gale_declare_calendar(gale_node *node, const gale_calendar *calendar);
GALE_API const gale_calendar *gale_offered_calendar(const gale_node *node);
