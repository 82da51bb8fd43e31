// SPDX-License-Identifier: BSD-3-Clause
// Reads the length of a window and of its slide: a duration, or days, weeks or months of a
// calendar.
#include "periods.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

#define HOUR (3600 * GALE_SECOND)
#define DAY (24 * HOUR)

enum { MAX_SPAN = 4096 };

struct period_length {
	int64_t count; // of nanoseconds, unless it is by the calendar
	bool by_calendar;
	gale_calendar_unit unit;
};

static bool read_length(gale_node *node, const char *option, const char *text, bool zoned,
			struct period_length *length)
{
	char *unit;
	*length = (struct period_length){ strtoll(text, &unit, 10), true };
	unit += strspn(unit, " ");
	if (isdigit((unsigned char)*text) && (!strcmp(unit, "w") || !strcmp(unit, "mo"))) {
		length->unit = *unit == 'w' ? GALE_WEEKS : GALE_MONTHS;
	} else if (!gale_parse_duration(text, &length->count)) {
		return gale_refuse(
			node, option,
			"%s must be a duration such as 100us, 1.5s or 5m, or whole weeks "
			"or months such as 1w or 3mo, not \"%s\"",
			option, text);
	} else if (!zoned) {
		length->by_calendar = false;
		return length->count >= SHORTEST_PERIOD ||
		       gale_refuse(node, option, "%s must be at least 10us, not %s", option, text);
	} else if (length->count % DAY) {
		return gale_refuse(
			node, option,
			"with a time_zone, %s must be whole days, weeks or months, not %s", option,
			text);
	} else {
		*length = (struct period_length){ length->count / DAY, true, GALE_DAYS };
	}
	return (length->count >= 1 && length->count <= GALE_CALENDAR_MOST_UNITS) ||
	       gale_refuse(node, option, "%s must be from 1 to %d days, weeks or months, not %s",
			   option, GALE_CALENDAR_MOST_UNITS, text);
}

// Counts a window in the unit of its slide. Returns 0 if that cannot be done.
static int64_t in_unit_of(struct period_length window, struct period_length slide)
{
	if (window.by_calendar == slide.by_calendar && window.unit == slide.unit)
		return window.count;
	if (window.by_calendar && window.unit == GALE_WEEKS && slide.unit == GALE_DAYS)
		return 7 * window.count * (slide.by_calendar ? 1 : DAY);
	return 0;
}

bool periods_declare(struct periods *periods, const struct window_options *options, gale_node *node)
{
	*periods = (struct periods){ .span = 1, .meaning = "no window" };
	if (!options->window && options->slide)
		return gale_refuse(node, "slide", "a slide needs a window to move");
	if (!options->window)
		return !options->time_zone ||
		       gale_refuse(node, "time_zone",
				   "a time zone needs a window, such as 1d or 1mo");

	struct period_length window, slide;
	if (!read_length(node, "window", options->window, options->time_zone, &window) ||
	    !read_length(node, "slide", options->slide ?: options->window, options->time_zone,
			 &slide))
		return false;
	const int64_t whole = in_unit_of(window, slide);
	if (!whole || whole % slide.count)
		return gale_refuse(node, "slide", "the window must be a whole number of slides");
	periods->span = whole / slide.count;
	if (periods->span > MAX_SPAN)
		return gale_refuse(node, "slide", "a window may be at most %d slides long",
				   MAX_SPAN);

	static const char *const units[] = {
		[GALE_DAYS] = "days", [GALE_WEEKS] = "weeks", [GALE_MONTHS] = "months"
	};
	const bool seconds = !slide.by_calendar && slide.count % GALE_SECOND == 0;
	const int64_t scale = seconds ? GALE_SECOND : 1;
	const char *unit = slide.by_calendar ? gale_node_sprintf(node, "%s (%s)", units[slide.unit],
								 options->time_zone ?: "UTC")
			   : seconds         ? "s"
					     : "ns";
	periods->meaning =
		gale_node_sprintf(node, "windows of %" PRId64 " %s", whole / scale, unit);
	if (periods->span > 1)
		periods->meaning = gale_node_sprintf(node, "%s in %" PRId64 " slides",
						     periods->meaning, periods->span);

	periods->length = slide.count;
	if (!slide.by_calendar)
		return true;
	static const int64_t days[] = { [GALE_DAYS] = 1, [GALE_WEEKS] = 7, [GALE_MONTHS] = 31 };
	periods->length = slide.count * days[slide.unit] * DAY + (options->time_zone ? HOUR : 0);
	const char *problem;
	periods->calendar =
		gale_calendar_new(slide.unit, (unsigned)slide.count, options->time_zone, &problem);
	gale_declare_calendar(node, periods->calendar);
	return periods->calendar || gale_refuse(node, "time_zone", "%s", problem);
}
