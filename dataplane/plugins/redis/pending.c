// SPDX-License-Identifier: BSD-3-Clause
// The scripts that keep unsettled messages in Redis.
//
// A script that fails is not rolled back, so each copies before it removes. A server at maxmemory
// refuses to grow only at a script's first write: they begin with a DEL, so that a full server can
// still be drained.
#include <stdlib.h>

#include "crashes.h"
#include "pending.h"

// Redis keeps the connection of a reader that was cut off, or lost power, for many minutes. A live
// reader renews its lease every second, so one that has not for this many counts as dead.
#define LEASE_SECONDS "10"

#define PREAMBLE                                                                                   \
	"local list, dead, owner, number = KEYS[1], KEYS[2], ARGV[1], ARGV[2]\n"                   \
	"local owners, batches = list .. '" REDIS_OWN "owners', list .. '" REDIS_OWN               \
	"' .. owner\n"                                                                             \
	"local batch = batches .. ':' .. number\n"                                                 \
	"local lease = list .. '" REDIS_OWN "lease-' .. owner\n"

static const char take_script[] =
	PREAMBLE "local messages = redis.call('LRANGE', list, 0, ARGV[3] - 1)\n"
		 "if #messages == 0 then return messages end\n"
		 "redis.call('DEL', batch)\n"
		 "local limit, bytes = tonumber(ARGV[4]), 0\n"
		 "if #messages[1] > limit then\n"
		 "  redis.call('RPUSH', dead, messages[1])\n"
		 "  redis.call('LTRIM', list, 1, -1)\n"
		 "  return #messages[1]\n"
		 "end\n"
		 "for i = 2, #messages do\n"
		 "  local size = #messages[i]\n"
		 "  bytes = bytes + size\n"
		 "  if size > limit or bytes > 4194304 then messages = {unpack(messages, 1, i - "
		 "1)} break end\n"
		 "end\n"
		 "redis.call('SADD', owners, owner)\n"
		 "redis.call('SADD', batches, number)\n"
		 "redis.call('SET', lease, ARGV[5], 'EX', " LEASE_SECONDS ")\n"
		 "redis.call('RPUSH', batch, unpack(messages))\n"
		 "redis.call('LTRIM', list, #messages, -1)\n"
		 "return messages\n";

// `fates` is "acked", or has the digit of a gale_fate for each message; those beyond its end go
// back to the list. The script returns how many went back.
static const char settle_script[] = PREAMBLE
	"local fates, back = ARGV[3], {}\n"
	"if fates ~= 'acked' then\n"
	"  redis.call('DEL', batches .. ':0')\n"
	"  local messages = redis.call('LRANGE', batch, 0, -1)\n"
	"  for i = 1, #messages do\n"
	"    if fates:sub(i, i) == '2' then redis.call('RPUSH', dead, messages[i]) end\n"
	"  end\n"
	"  for i = #messages, 1, -1 do\n"
	"    if i > #fates or fates:sub(i, i) == '0' then back[#back + 1] = messages[i] end\n"
	"  end\n"
	"  if #back > 0 then redis.call('LPUSH', list, unpack(back)) end\n"
	"end\n"
	"redis.call('DEL', batch)\n"
	"redis.call('SREM', batches, number)\n"
	"if redis.call('SCARD', batches) == 0 then\n"
	"  redis.call('SREM', owners, owner)\n"
	"  redis.call('DEL', lease)\n"
	"end\n"
	"return #back\n";

// Renews the lease, with `number` as the connection's id. The script returns whether the list has
// crashes, and then each other owner with its lease, or nil.
static const char renew_script[] = PREAMBLE
	"local found = {redis.call('EXISTS', list .. '" REDIS_OWN "crashes')}\n"
	"for _, other in ipairs(redis.call('SMEMBERS', owners)) do\n"
	"  if other == owner then\n"
	"    redis.call('DEL', batches .. ':0')\n"
	"    redis.call('SET', lease, number, 'EX', " LEASE_SECONDS ")\n"
	"  else\n"
	"    found[#found + 1] = other\n"
	"    found[#found + 1] = redis.call('GET', list .. '" REDIS_OWN "lease-' .. other)\n"
	"  end\n"
	"end\n"
	"return found\n";

bool pending_connect(struct redis *redis)
{
	if (redis->channel || !redis_connect(redis))
		return redis->channel;
	redis_send(redis, "CLIENT ID");
	redisReply *reply = redis_receive_any(redis);
	redis->id = reply && reply->type == REDIS_REPLY_INTEGER ? reply->integer : 0;
	freeReplyObject(reply);
	return redis->channel;
}

void pending_take(struct redis *redis, const struct redis_list *list, uint64_t batch,
		  int64_t max_message)
{
	redis_send(redis, "EVAL %s 2 %s %s %s %llu %u %lld %lld", take_script, list->name,
		   list->dead_letter, list->owner, (unsigned long long)batch, list->batch_size,
		   (long long)max_message, redis->id);
}

static void settle(struct redis *redis, const struct redis_list *list, const char *owner,
		   uint64_t batch, const char *fates)
{
	redis_send(redis, "EVAL %s 2 %s %s %s %llu %s", settle_script, list->name,
		   list->dead_letter, owner, (unsigned long long)batch, fates);
}

static int oldest_first(const void *left, const void *right)
{
	const uint64_t a = (*(struct redis_batch *const *)left)->number;
	const uint64_t b = (*(struct redis_batch *const *)right)->number;
	return (a > b) - (a < b);
}

static void settle_batch(struct redis *redis, const struct redis_batch *batch)
{
	settle(redis, batch->list, batch->list->owner, batch->number, batch->fates);
}

static bool goes_back(const struct redis_batch *batch)
{
	return !batch->fates[0] || strchr(batch->fates, '0' + GALE_UNSETTLED);
}

// Dead letters are appended, and other messages go back at the head. Both keep their order.
void pending_settle(struct redis *redis, struct redis_batch **batches, size_t count)
{
	if (count > 1)
		qsort(batches, count, sizeof(struct redis_batch *), oldest_first);
	for (size_t i = 0; i < count; i++)
		if (!goes_back(batches[i]))
			settle_batch(redis, batches[i]);
	for (size_t i = count; i-- > 0;)
		if (goes_back(batches[i]))
			settle_batch(redis, batches[i]);
}

redisReply *pending_read(struct redis *redis, const struct redis_batch *batch)
{
	redis_send(redis, "LRANGE %s" REDIS_OWN "%s:%llu 0 -1", batch->list->name,
		   batch->list->owner, (unsigned long long)batch->number);
	return redis_receive(redis);
}

static int highest_first(const void *left, const void *right)
{
	const uint64_t a = strtoull((*(redisReply *const *)left)->str ?: "", NULL, 10);
	const uint64_t b = strtoull((*(redisReply *const *)right)->str ?: "", NULL, 10);
	return (a < b) - (a > b);
}

void pending_put_back(struct redis *redis, const struct redis_list *list, const char *owner,
		      gale_counter *recovered)
{
	redis_send(redis, "SMEMBERS %s" REDIS_OWN "%s", list->name, owner);
	redisReply *batches = redis_receive(redis), *reply;
	if (!batches)
		return;
	if (batches->elements)
		qsort(batches->element, batches->elements, sizeof(redisReply *), highest_first);
	const struct redis_batch *known =
		strcmp(owner, list->owner) == 0 ? TAILQ_LAST(&list->batches, redis_batches) : NULL;
	size_t commands = 1;
	for (size_t i = 0; i < batches->elements; i++) {
		const uint64_t number = strtoull(redis_element(batches, i).data, NULL, 10);
		while (known && known->number > number)
			known = TAILQ_PREV(known, redis_batches, link);
		if (known && known->number == number)
			continue;
		settle(redis, list, owner, number, "");
		commands++;
	}
	// There is no batch 0. Settling it removes an owner that has no batches.
	settle(redis, list, owner, 0, ALL_ACKED);
	while (commands-- && (reply = redis_receive(redis))) {
		gale_count(recovered, reply->integer);
		freeReplyObject(reply);
	}
	freeReplyObject(batches);
}

// CLIENT LIST would tell this, but it is among the dangerous commands that most users are denied.
// Any user may redirect notifications to another connection, and that fails if there is none. The
// redirection is undone before any key is read. Where it is refused, only the lease decides.
static bool has_disconnected(struct redis *redis, long long id)
{
	if (!id)
		return false;
	redis_send(redis, "CLIENT TRACKING ON REDIRECT %lld", id);
	redis_send(redis, "CLIENT TRACKING OFF");
	redisReply *reply = redis_receive_any(redis);
	const bool gone =
		reply && reply->type == REDIS_REPLY_ERROR && strstr(reply->str, "does not exist");
	freeReplyObject(reply);
	freeReplyObject(redis_receive_any(redis));
	return gone;
}

bool pending_recover(struct redis *redis, struct redis_list *list, gale_counter *recovered)
{
	redis_send(redis, "EVAL %s 2 %s %s %s %lld", renew_script, list->name, list->dead_letter,
		   list->owner, redis->id);
	redisReply *found = redis_receive(redis);
	if (found && found->elements)
		crashes_load(redis, list, found->element[0]->integer);
	for (size_t i = 1; found && i + 1 < found->elements; i += 2) {
		const gale_text lease = redis_element(found, i + 1);
		if (!lease.size || has_disconnected(redis, strtoll(lease.data, NULL, 10)))
			pending_put_back(redis, list, redis_element(found, i).data, recovered);
	}
	freeReplyObject(found);
	return redis->channel;
}
