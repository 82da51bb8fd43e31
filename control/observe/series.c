// SPDX-License-Identifier: BSD-3-Clause
// Sparse differences between the totals of successive seconds.
#include "control/observe/series.h"

#include <stdlib.h>
#include <string.h>

#include <gale/buffer.h>
#include <gale/memory.h>

static void put_number(gale_buffer *bytes, uint64_t number)
{
	for (; number >= 0x80; number >>= 7)
		gale_buffer_add_char(bytes, (char)(number | 0x80));
	gale_buffer_add_char(bytes, (char)number);
}

static uint64_t take_number(const uint8_t **at)
{
	uint64_t number = 0;
	for (unsigned shift = 0;; shift += 7) {
		const uint8_t byte = *(*at)++;
		number |= (uint64_t)(byte & 0x7f) << shift;
		if (byte < 0x80)
			return number;
	}
}

void series_close_second(struct series *series, const void *totals, size_t size)
{
	const uint64_t *now = totals;
	const size_t words = size / sizeof(*now);
	if (series->previous == NULL)
		series->previous = gale_alloc(words, sizeof(*now));

	gale_buffer changes = { 0 };
	for (size_t word = 0, last = 0; word < words; word++) {
		if (now[word] == series->previous[word])
			continue;
		put_number(&changes, word - last);
		put_number(&changes, now[word] - series->previous[word]);
		last = word;
		series->previous[word] = now[word];
	}
	const unsigned slot = series->closed++ % SERIES_SECONDS;
	free(series->changes[slot]);
	series->changes[slot] = gale_resize(changes.data, changes.size, 1);
	series->change_bytes[slot] = changes.size;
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
	const uint8_t *at = series->changes[slot];
	while (at - series->changes[slot] < series->change_bytes[slot]) {
		sum += take_number(&at);
		*sum += take_number(&at);
	}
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
