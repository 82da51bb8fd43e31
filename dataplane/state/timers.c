// SPDX-License-Identifier: BSD-3-Clause
// A hierarchical timer wheel that keeps exact order, which is also known as a radix heap. DPDK's
// rte_timer does not serve here: it runs on the TSC and not on event time, and needs EAL.
//
// A time is a number of 6-bit digits. A timer's level is the highest digit in which its deadline
// differs from the wheel's time, and that digit selects its bucket. The earliest timer is thus in
// the first bucket of the lowest level. If that is not level 0, the wheel's time moves into the
// bucket, whose timers then cascade to lower levels. A postponed timer stays where it is until its
// bucket is reached. Buckets are arrays and not lists, so that a cascade can prefetch.
#include <stdlib.h>
#include <sys/param.h>

#include <gale/memory.h>
#include <gale/timers.h>

enum { DIGIT_BITS = 6, DIGITS = 1 << DIGIT_BITS, LEVELS = (64 + DIGIT_BITS - 1) / DIGIT_BITS };
enum { CHUNK_BYTES = 512, SPARE_CHUNKS = 256, PREFETCH_AHEAD = 12 };

// The timers of a bucket with at most this many chunks fire before their keys leave the cache.
enum { SOON_CHUNKS = 8, SMALLEST_GROUP = 4 };

// A bucket is a stack of chunks, of which only the top one may have room. Chunks are aligned to
// their size, so a timer's slot leads to its bucket.
struct timer_chunk {
	struct timer_chunk *below;
	uint32_t depth; // how many chunks are below it
	uint16_t bucket, count;
	gale_timer *slots[CHUNK_BYTES / sizeof(gale_timer *) - 2];
};

_Static_assert(sizeof(struct timer_chunk) == CHUNK_BYTES, "a chunk's size is its alignment");

struct timer_bucket {
	struct timer_chunk *top;
	int64_t least; // none of its timers is due before this
};

struct gale_timers {
	int64_t time;
	uint32_t cascading; // the bucket that is being emptied, or 0, which is of level 0
	uint32_t used_levels; // a bit for each level that has a timer
	uint64_t used_buckets[LEVELS];
	bool soon; // the cascading bucket is small
	gale_timers_prefetch *prefetch;
	void *argument;
	gale_account *account;
	struct timer_chunk *spare;
	unsigned spare_count;
	struct timer_bucket buckets[LEVELS * DIGITS];
};

gale_timers *gale_timers_new(gale_account *account)
{
	gale_timers *timers = gale_alloc(1, sizeof *timers);
	timers->time = INT64_MIN;
	timers->account = account;
	return timers;
}

void gale_timers_set_prefetch(gale_timers *timers, gale_timers_prefetch *prefetch, void *argument)
{
	timers->prefetch = prefetch;
	timers->argument = argument;
}

static void free_chunks(gale_timers *timers, struct timer_chunk *chunk)
{
	for (struct timer_chunk *below; chunk; chunk = below) {
		below = chunk->below;
		free(chunk);
		gale_refund(timers->account, CHUNK_BYTES);
	}
}

void gale_timers_free(gale_timers *timers)
{
	if (!timers)
		return;
	for (size_t i = 0; i < GALE_COUNT(timers->buckets); i++)
		free_chunks(timers, timers->buckets[i].top);
	free_chunks(timers, timers->spare);
	free(timers);
}

static struct timer_chunk *take_chunk(gale_timers *timers)
{
	struct timer_chunk *chunk = timers->spare;
	if (chunk) {
		timers->spare = chunk->below;
		timers->spare_count--;
		return chunk;
	}
	gale_account *account = timers->account;
	const bool overdraw = account->overdraw;
	account->overdraw = true;
	gale_charge(account, CHUNK_BYTES);
	account->overdraw = overdraw;
	chunk = aligned_alloc(CHUNK_BYTES, CHUNK_BYTES);
	if (!chunk)
		abort();
	return chunk;
}

static void return_chunk(gale_timers *timers, struct timer_chunk *chunk)
{
	if (timers->spare_count == SPARE_CHUNKS) {
		chunk->below = NULL;
		free_chunks(timers, chunk);
		return;
	}
	chunk->below = timers->spare;
	timers->spare = chunk;
	timers->spare_count++;
}

static inline void push(gale_timers *timers, gale_timer *timer)
{
	const int64_t time = MAX(timer->deadline, timers->time);
	const unsigned level = (63 - __builtin_clzll((time ^ timers->time) | 1)) / DIGIT_BITS;
	// With the sign flipped, the digits of times before 1970 sort first.
	const unsigned digit = ((uint64_t)(time ^ INT64_MIN) >> level * DIGIT_BITS) % DIGITS;
	struct timer_bucket *bucket = &timers->buckets[level * DIGITS + digit];
	struct timer_chunk *chunk = bucket->top;
	bucket->least = chunk ? MIN(bucket->least, time) : time;
	if (!chunk || chunk->count == GALE_COUNT(chunk->slots)) {
		chunk = take_chunk(timers);
		chunk->below = bucket->top;
		chunk->depth = bucket->top ? bucket->top->depth + 1 : 0;
		chunk->bucket = level * DIGITS + digit;
		chunk->count = 0;
		bucket->top = chunk;
		timers->used_buckets[level] |= UINT64_C(1) << digit;
		timers->used_levels |= 1U << level;
	}
	timer->slot = &chunk->slots[chunk->count++];
	*timer->slot = timer;
}

static inline gale_timer *pop(gale_timers *timers, unsigned number)
{
	struct timer_bucket *bucket = &timers->buckets[number];
	struct timer_chunk *chunk = bucket->top;
	gale_timer *timer = chunk->slots[--chunk->count];
	if (chunk->count >= PREFETCH_AHEAD)
		__builtin_prefetch(chunk->slots[chunk->count - PREFETCH_AHEAD], 1);
	else if (chunk->below)
		__builtin_prefetch(chunk->below->slots[GALE_COUNT(chunk->slots) + chunk->count -
						       PREFETCH_AHEAD],
				   1);
	if (chunk->count)
		return timer;
	bucket->top = chunk->below;
	return_chunk(timers, chunk);
	if (bucket->top)
		return timer;
	if (!(timers->used_buckets[number / DIGITS] ^= UINT64_C(1) << number % DIGITS))
		timers->used_levels ^= 1U << number / DIGITS;
	if (timers->cascading == number)
		timers->cascading = 0;
	return timer;
}

static void unset(gale_timers *timers, gale_timer *timer)
{
	timer->slot = NULL;
	if (!timers->used_levels)
		timers->time = INT64_MIN;
}

void gale_timer_cancel(gale_timers *timers, gale_timer *timer)
{
	if (!timer->slot)
		return;
	const struct timer_chunk *chunk =
		(struct timer_chunk *)((char *)timer->slot - (uintptr_t)timer->slot % CHUNK_BYTES);
	gale_timer *last = pop(timers, chunk->bucket);
	if (last != timer) {
		last->slot = timer->slot;
		*last->slot = last;
	}
	unset(timers, timer);
}

void gale_timer_insert(gale_timers *timers, gale_timer *timer, int64_t deadline)
{
	gale_timer_cancel(timers, timer);
	timer->deadline = deadline;
	push(timers, timer);
}

void gale_timer_restore(gale_timers *timers, gale_timer *timer)
{
	if (timer->slot)
		push(timers, timer);
}

static inline unsigned first_bucket(const gale_timers *timers)
{
	const unsigned level = __builtin_ctz(timers->used_levels);
	return timers->cascading ?: level * DIGITS + __builtin_ctzll(timers->used_buckets[level]);
}

bool gale_timers_due(const gale_timers *timers, int64_t now)
{
	return timers->used_levels && timers->buckets[first_bucket(timers)].least <= now;
}

static void announce(const gale_timers *timers, const struct timer_chunk *chunk)
{
	if (timers->prefetch && chunk->count >= SMALLEST_GROUP)
		timers->prefetch(timers->argument, chunk->slots, chunk->count);
}

gale_timer *gale_timers_step(gale_timers *timers)
{
	const unsigned number = first_bucket(timers);
	const struct timer_bucket *bucket = &timers->buckets[number];
	timers->time = bucket->least;
	// A timer that is alone in its bucket, as most are in sparse input, needs no cascade.
	if (number < DIGITS ||
	    (!timers->cascading && bucket->top->count == 1 && !bucket->top->below)) {
		if (bucket->top->count == GALE_COUNT(bucket->top->slots))
			announce(timers, bucket->top);
		gale_timer *timer = pop(timers, number);
		if (timer->deadline > timers->time) {
			push(timers, timer);
			return NULL;
		}
		unset(timers, timer);
		return timer;
	}
	if (!timers->cascading)
		timers->soon = bucket->top->depth < SOON_CHUNKS;
	timers->cascading = number;
	if (timers->soon)
		announce(timers, bucket->top);
	for (unsigned count = bucket->top->count; count; count--)
		push(timers, pop(timers, number));
	return NULL;
}
