// SPDX-License-Identifier: BSD-3-Clause
// Reads a coordinator's set for the plugins that have a roster.
#include "../roster/roster.h"

static bool read_set(struct redis *redis, const char *key, gale_buffer *text)
{
	if (!redis_connect(redis))
		return false;
	redis_send(redis, "SMEMBERS %s", key);
	redisReply *members = redis_receive(redis);
	if (!members)
		return false;
	redis_succeeded(redis);
	gale_buffer_add_char(text, '\n'); // so that an empty set has a text too
	for (size_t i = 0; i < members->elements; i++)
		gale_buffer_printf(text, "%s\n", redis_element(members, i).data);
	freeReplyObject(members);
	return true;
}

GALE_API const struct roster_set_reader gale_redis_set_reader = { redis_declare, redis_init,
								  redis_free, read_set };
