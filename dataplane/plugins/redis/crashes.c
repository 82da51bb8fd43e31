// SPDX-License-Identifier: BSD-3-Clause
// The counts of crashes in Redis.
#include "crashes.h"

#include <stdlib.h>

#include <gale/deal.h>

#define CRASHES_KEY "%s" REDIS_OWN "crashes"

// The DEL lets a full server write, as in pending.c. The hash expires after a week, in case its
// messages are removed by somebody else.
static const char store_script[] = "redis.call('DEL', KEYS[1] .. ':0')\n"
				   "redis.call('HSET', KEYS[1], ARGV[1], ARGV[2])\n"
				   "return redis.call('EXPIRE', KEYS[1], 604800)\n";

static unsigned long long hash_of(const gale_parcel *parcel, unsigned record)
{
	const gale_span span = parcel->records[record];
	return gale_stable_hash(parcel->bytes.data + span.offset, span.size);
}

static int by_hash(const void *left, const void *right)
{
	const struct redis_crash *a = left, *b = right;
	return (a->hash > b->hash) - (a->hash < b->hash);
}

void crashes_load(struct redis *redis, struct redis_list *list, bool exists)
{
	list->crash_count = 0;
	if (!exists)
		return;
	redis_send(redis, "HGETALL " CRASHES_KEY, list->name);
	redisReply *reply = redis_receive(redis);
	if (!reply)
		return;
	list->crash_count = reply->elements / 2;
	list->crashes = gale_resize(list->crashes, list->crash_count, sizeof *list->crashes);
	for (size_t i = 0; i < list->crash_count; i++)
		list->crashes[i] =
			(struct redis_crash){ strtoull(redis_element(reply, 2 * i).data, NULL, 16),
					      strtoul(redis_element(reply, 2 * i + 1).data, NULL,
						      10) };
	qsort(list->crashes, list->crash_count, sizeof *list->crashes, by_hash);
	freeReplyObject(reply);
}

void crashes_mark(const struct redis_list *list, gale_parcel *parcel)
{
	for (unsigned record = 0; list->crash_count && record < parcel->count; record++) {
		const struct redis_crash key = { hash_of(parcel, record) };
		const struct redis_crash *found =
			bsearch(&key, list->crashes, list->crash_count, sizeof key, by_hash);
		if (found)
			gale_parcel_suspect(parcel, record, found->count);
	}
}

size_t crashes_forget(struct redis *redis, const gale_parcel *parcel)
{
	const struct redis_list *list = ((const struct redis_batch *)parcel->owner)->list;
	size_t commands = 0;
	for (unsigned record = 0; list->crash_count && record < parcel->count; record++) {
		if (!gale_parcel_crashes(parcel, record) ||
		    gale_parcel_fate(parcel, record) == GALE_UNSETTLED)
			continue;
		redis_send(redis, "HDEL " CRASHES_KEY " %llx", list->name, hash_of(parcel, record));
		commands++;
	}
	return commands;
}

void crashes_store(struct redis *redis, const gale_suspect *suspects, size_t count)
{
	for (const gale_suspect *suspect = suspects; suspect < suspects + count; suspect++) {
		const struct redis_list *list =
			((const struct redis_batch *)suspect->parcel->owner)->list;
		redis_send(redis, "EVAL %s 1 " CRASHES_KEY " %llx %u", store_script, list->name,
			   hash_of(suspect->parcel, suspect->record), suspect->crashes);
	}
	redis_confirm(redis, count);
}
