// SPDX-License-Identifier: BSD-3-Clause
// Reads times as logs and tables write them (docs/reference/text.md). gale_parse_value reads only
// the spellings that need no settings and no earlier line.
#pragma once

#include <gale/value.h>

// The options of a component that reads times. Zero means that one is not given.
typedef struct {
	const char *time_format; // a strptime format, the unit of a number, or "spreadsheet"
	const char *time_zone; // of times that name none; UTC by default
	int64_t time_year; // of the first time, if times have no year
} gale_time_options;

// A format never changes, so threads may share it. The options must outlive it. If an option is
// wrong, this returns NULL, with the option's name in *option and the cause in *problem.
typedef struct gale_time_format gale_time_format;

GALE_API gale_time_format *gale_time_format_new(const gale_time_options *options,
						const char **option, const char **problem);
GALE_API void gale_time_format_free(gale_time_format *format); // accepts NULL

// A reader is for one sequence of times, since a missing year and an hour that the clocks repeat
// are settled by the time before. Its members are private.
typedef struct {
	const gale_time_format *format;
	// Times after this need no closer look. It is INT64_MAX if there is a format or a zone.
	int64_t plain_from;
	gale_time previous; // INT64_MIN while there is none
	bool year_from_clock; // `previous` says nothing about the year of the next time
	unsigned spelling; // the one that fitted last
} gale_time_reader;

GALE_API gale_time_reader gale_time_reader_new(const gale_time_format *format);

// For the next. If `parsed`, *time holds what gale_parse_value made of the text.
GALE_API const char *gale_time_reader_examine(gale_time_reader *reader, gale_text text, bool parsed,
					      gale_time *time);

// Like gale_read_time, for a text that has been given to gale_parse_value already.
static inline const char *gale_finish_time(gale_time_reader *reader, gale_text text, bool parsed,
					   gale_time *time)
{
	if (__builtin_expect(!parsed || time->ns <= reader->plain_from, 0))
		return gale_time_reader_examine(reader, text, parsed, time);
	reader->previous = *time;
	return NULL;
}

// Returns NULL, or what the text should have been, worded like gale_kind_expects.
static inline const char *gale_read_time(gale_time_reader *reader, gale_text text, gale_time *time)
{
	return gale_finish_time(reader, text,
				gale_parse_value(GALE_TIME, text.data, text.size, time), time);
}
