// SPDX-License-Identifier: BSD-3-Clause
// The last minute of a reading, second by second. A reading is a struct of nothing but 64-bit
// running totals, so the difference of two is a reading too. Only the words that changed are kept,
// which makes a histogram cost its few live buckets. A zeroed series is empty.
#pragma once

#include <gale/base.h>

enum { SERIES_SECONDS = 60 };

struct series {
	uint64_t *mark; // the reading at the end of the last second
	struct change {
		size_t word;
		uint64_t amount;
	} * changes[SERIES_SECONDS];
	unsigned change_count[SERIES_SECONDS];
	uint64_t closed; // seconds
};

void series_close_second(struct series *series, const void *reading, size_t size);
void series_clear(struct series *series);

static inline unsigned series_length(const struct series *series)
{
	return series->closed < SERIES_SECONDS ? series->closed : SERIES_SECONDS;
}

// Each fills `out`, which has the reading's size. Age 0 is the last whole second.
void series_second(const struct series *series, unsigned age, void *out, size_t size);
void series_minute(const struct series *series, const void *now, void *out, size_t size);
