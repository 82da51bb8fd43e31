// SPDX-License-Identifier: BSD-3-Clause
// The last minute of some running totals, second by second. The totals are a struct of nothing but
// uint64_t, so the difference of two such structs is one too. Only the words that changed in a
// second are kept, so a histogram costs only the few buckets in use. A zeroed series is empty.
#pragma once

#include <gale/base.h>

enum { SERIES_SECONDS = 60 };

struct series {
	uint64_t *previous; // the totals at the end of the last second
	// For each word that changed, its distance from the one before and the change, in LEB128.
	// That takes a sixth of what two plain words would, which matters with hundreds of tasks.
	uint8_t *changes[SERIES_SECONDS];
	uint32_t change_bytes[SERIES_SECONDS];
	uint64_t closed; // how many seconds have ended
};

void series_close_second(struct series *series, const void *totals, size_t size);
void series_clear(struct series *series);

static inline unsigned series_length(const struct series *series)
{
	return series->closed < SERIES_SECONDS ? series->closed : SERIES_SECONDS;
}

// Each fills `out`, which has the size of the totals. Age 0 is the last whole second.
void series_second(const struct series *series, unsigned age, void *out, size_t size);
void series_minute(const struct series *series, const void *now, void *out, size_t size);
