// SPDX-License-Identifier: BSD-3-Clause
// Keeps past totals in rings of columns, and reads rates from them.
#include "apps/cli/watch_series.h"

#include <sys/param.h>

#include <gale/memory.h>

void series_columns_init(struct series_columns *columns, size_t most_series)
{
	for (size_t i = 0; i < SERIES_SECONDS; i++)
		columns->seconds[i] = gale_alloc(most_series, sizeof(series_total));
	for (size_t i = 0; i < SERIES_DECADES; i++)
		columns->decades[i] = gale_alloc(most_series, sizeof(series_total));
	columns->free_places = gale_alloc(most_series, sizeof(uint32_t));
	for (columns->free_count = 0; columns->free_count < most_series; columns->free_count++)
		columns->free_places[columns->free_count] = most_series - 1 - columns->free_count;
}

void series_columns_free(struct series_columns *columns)
{
	for (size_t i = 0; i < SERIES_SECONDS; i++)
		free(columns->seconds[i]);
	for (size_t i = 0; i < SERIES_DECADES; i++)
		free(columns->decades[i]);
	free(columns->free_places);
}

// The columns have zeros at every free place.
struct watch_series series_new(struct series_columns *columns)
{
	return (struct watch_series){ .place = columns->free_places[--columns->free_count] };
}

static inline void advance(const struct series_columns *columns, struct watch_series *series,
			   uint64_t second)
{
	const uint64_t last = series->second, decade = second / 10;
	if (second <= last)
		return;
	series->second = second;
	if (last == 0 && !series->total[WATCH_BYTES] && !series->total[WATCH_PACKETS])
		return;
	for (uint64_t i = 0; i < MIN(second - last, SERIES_SECONDS); i++)
		columns->seconds[(second - i) % SERIES_SECONDS][series->place] = series->total;
	for (uint64_t i = 0; i < MIN(decade - last / 10, SERIES_DECADES); i++)
		columns->decades[(decade - i) % SERIES_DECADES][series->place] = series->total;
}

// An amount that comes late also belongs to the totals that were noted after its second.
void series_add(const struct series_columns *columns, struct watch_series *series, int64_t second,
		series_total amount)
{
	advance(columns, series, second);
	series->total += amount;
	const uint64_t last = series->second, decade = last / 10;
	if (last == (uint64_t)second)
		return;
	for (uint64_t i = 0; i < MIN(last - second, SERIES_SECONDS); i++)
		columns->seconds[(last - i) % SERIES_SECONDS][series->place] += amount;
	for (uint64_t i = 0; i < MIN(decade - second / 10, SERIES_DECADES); i++)
		columns->decades[(decade - i) % SERIES_DECADES][series->place] += amount;
}

void series_merge(const struct series_columns *columns, struct watch_series *into,
		  struct watch_series *from)
{
	advance(columns, into, from->second);
	advance(columns, from, into->second);
	into->total += from->total;
	for (size_t i = 0; i < SERIES_SECONDS; i++)
		columns->seconds[i][into->place] += columns->seconds[i][from->place];
	for (size_t i = 0; i < SERIES_DECADES; i++)
		columns->decades[i][into->place] += columns->decades[i][from->place];
}

void series_free(struct series_columns *columns, struct watch_series series)
{
	for (size_t i = 0; i < SERIES_SECONDS; i++)
		columns->seconds[i][series.place] = (series_total){ 0 };
	for (size_t i = 0; i < SERIES_DECADES; i++)
		columns->decades[i][series.place] = (series_total){ 0 };
	columns->free_places[columns->free_count++] = series.place;
}

// The longest period is the current decade and the three before it, so it has 31 to 40 seconds.
struct series_periods series_periods(int64_t closed, double began)
{
	struct series_periods periods = { { closed - 2, closed - 10, ((closed - 1) / 10 - 3) * 10 },
					  closed };
	for (size_t i = 0; i < WATCH_PERIODS; i++) {
		const double covered = (double)closed - MAX(began, (double)periods.from[i]);
		periods.scale[i] = covered > 0 ? 1 / covered : 0;
	}
	return periods;
}

// The total at the start of a second or a decade, in a ring whose latest one is `last`.
static inline series_total total_at(series_total *const *ring, int64_t size,
				    const struct watch_series *series, int64_t last, int64_t at)
{
	if (at <= 0)
		return (series_total){ 0 };
	return at > last ? series->total : ring[MAX(at, last - size + 1) % size][series->place];
}

struct watch_amounts series_read(const struct series_columns *columns,
				 const struct watch_series *series,
				 const struct series_periods *periods)
{
	const int64_t last = series->second;
	const series_total now =
		total_at(columns->seconds, SERIES_SECONDS, series, last, periods->closed);
	const series_total before[WATCH_PERIODS] = {
		total_at(columns->seconds, SERIES_SECONDS, series, last, periods->from[0]),
		total_at(columns->seconds, SERIES_SECONDS, series, last, periods->from[1]),
		total_at(columns->decades, SERIES_DECADES, series, last / 10,
			 periods->from[2] / 10),
	};
	struct watch_amounts amounts;
	for (size_t unit = 0; unit < WATCH_UNITS; unit++) {
		amounts.total[unit] = series->total[unit];
		for (size_t i = 0; i < WATCH_PERIODS; i++)
			amounts.rate[i][unit] =
				(double)(int64_t)(now[unit] - before[i][unit]) * periods->scale[i];
	}
	return amounts;
}
