// SPDX-License-Identifier: BSD-3-Clause
// A series is the total of one entry of `gale watch`, with what that total was at the start of each
// of its last seconds and decades. A decade is ten seconds, aligned to the epoch. The amount of a
// period is then a difference of two totals.
//
// The past totals of all series lie in columns, one for each second or decade. Counting a second
// then writes to one column, which stays in the cache when whole series would not.
#pragma once

#include "apps/cli/watch_traffic.h"

// Enough for ten complete seconds and four decades, while two more seconds are arriving.
enum { SERIES_SECONDS = 12, SERIES_DECADES = 5 };

typedef uint64_t series_total
	__attribute__((vector_size(WATCH_UNITS * sizeof(uint64_t)), aligned(8)));

struct watch_series {
	series_total total;
	uint64_t second : 40; // the latest that it has an amount for
	uint64_t place : 24; // in the columns
};

struct series_columns {
	series_total *seconds[SERIES_SECONDS], *decades[SERIES_DECADES];
	uint32_t *free_places;
	size_t free_count;
};

// The periods of the rates end at the start of the second `closed`.
struct series_periods {
	int64_t from[WATCH_PERIODS], closed;
	double scale[WATCH_PERIODS]; // turns an amount into a rate
};

void series_columns_init(struct series_columns *columns, size_t most_series);
void series_columns_free(struct series_columns *columns);

struct watch_series series_new(struct series_columns *columns);
void series_add(const struct series_columns *columns, struct watch_series *series, int64_t second,
		series_total amount);
void series_merge(const struct series_columns *columns, struct watch_series *into,
		  struct watch_series *from);
void series_free(struct series_columns *columns, struct watch_series series);

// `began` is the time from which there are counts, in seconds.
struct series_periods series_periods(int64_t closed, double began);
struct watch_amounts series_read(const struct series_columns *columns,
				 const struct watch_series *series,
				 const struct series_periods *periods);
