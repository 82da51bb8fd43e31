// SPDX-License-Identifier: BSD-3-Clause
// Sparse differences between the totals of successive seconds.
#include "control/observe/series.h"

#include <stdlib.h>
#include <string.h>

#include <gale/memory.h>

void series_close_second(struct series *series, const void *totals, size_t size)
{
	const uint64_t *now = totals;
	const size_t words = size / sizeof(*now);
	if (series->previous == NULL)
		series->previous = gale_alloc(words, sizeof(*now));

	struct series_change *changes = NULL;
	unsigned count = 0;
	for (size_t word = 0; word < words; word++) {
		if (now[word] == series->previous[word])
			continue;
		GALE_APPEND(changes, count,
			    (struct series_change){ word, now[word] - series->previous[word] });
		series->previous[word] = now[word];
	}
	const unsigned slot = series->closed++ % SERIES_SECONDS;
	free(series->changes[slot]);
	series->changes[slot] = changes;
	series->change_count[slot] = count;
}

void series_clear(struct series *series)
{
	for (unsigned slot = 0; slot < SERIES_SECONDS; slot++)
		free(series->changes[slot]);
	free(series->previous);
	*series = (struct series){ 0 };
}

static void add_second(const struct series *series, unsigned age, uint64_t *sum)
{
	const unsigned slot = (series->closed - 1 - age) % SERIES_SECONDS;
	for (unsigned i = 0; i < series->change_count[slot]; i++)
		sum[series->changes[slot][i].word] += series->changes[slot][i].amount;
}

void series_second(const struct series *series, unsigned age, void *out, size_t size)
{
	memset(out, 0, size);
	add_second(series, age, out);
}

void series_minute(const struct series *series, const void *now, void *out, size_t size)
{
	uint64_t *sum = memcpy(out, now, size);
	if (series->closed < SERIES_SECONDS)
		return;
	for (size_t word = 0; word < size / sizeof(*sum); word++)
		sum[word] -= series->previous[word];
	for (unsigned age = 0; age < SERIES_SECONDS - 1; age++)
		add_second(series, age, sum);
}
