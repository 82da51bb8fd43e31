// SPDX-License-Identifier: BSD-3-Clause
// Waits on control sockets for the ends of runs.
#include "control/observe/end_log.h"

#include <stdlib.h>
#include <sys/queue.h>

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>

#include <gale/memory.h>
#include <gale/task.h>
#include <gale/value.h>

#include "control/observe/fields.h"
#include "control/observe/folder.h"

enum { ENDS_KEPT = 32 };

struct end_watch {
	LIST_ENTRY(end_watch) link;
	struct end_log *log;
	char *name;
	struct bufferevent *connection;
};

struct end_log {
	struct event_base *base;
	LIST_HEAD(, end_watch) watches;
	json_t *ends; // by name, oldest first
};

struct end_log *end_log_new(struct event_base *base)
{
	struct end_log *log = gale_alloc(1, sizeof(*log));
	*log = (struct end_log){ .base = base, .ends = json_object() };
	return log;
}

static void free_watch(struct end_watch *watch)
{
	bufferevent_free(watch->connection);
	free(watch->name);
	free(watch);
}

void end_log_free(struct end_log *log)
{
	if (log == NULL)
		return;
	for (struct end_watch *watch = LIST_FIRST(&log->watches), *next; watch; watch = next) {
		next = LIST_NEXT(watch, link);
		free_watch(watch);
	}
	json_decref(log->ends);
	free(log);
}

static json_t *read_last_reply(struct evbuffer *input)
{
	const size_t size = evbuffer_get_length(input);
	if (size)
		return json_loadb((char *)evbuffer_pullup(input, -1), size, 0, NULL);
	const gale_time now = gale_now();
	return json_pack("{s{ss ss sb}}", "end", "state", "killed", "time",
			 gale_show(GALE_TIME, &now).text, "abrupt", true);
}

static void on_closed(struct bufferevent *connection, short what, void *argument)
{
	struct end_watch *watch = argument;
	json_t *ends = watch->log->ends;
	// A run that ended before it had read the request resets the connection. That tells
	// nothing.
	json_auto_t *reply =
		what & BEV_EVENT_EOF ? read_last_reply(bufferevent_get_input(connection)) : NULL;
	json_object_del(ends, watch->name);
	if (member(reply, "end"))
		json_object_set(ends, watch->name, reply);
	if (json_object_size(ends) > ENDS_KEPT)
		json_object_del(ends, json_object_iter_key(json_object_iter(ends)));
	LIST_REMOVE(watch, link);
	free_watch(watch);
}

bool end_log_is_watching(const struct end_log *log, const char *name)
{
	const struct end_watch *watch;
	LIST_FOREACH(watch, &log->watches, link)
		if (strcmp(watch->name, name) == 0)
			return true;
	return false;
}

void end_log_watch(struct end_log *log, const char *name)
{
	if (end_log_is_watching(log, name))
		return;
	struct socket_folder folder;
	const int fd = folder_open(&folder, false) ?: folder_connect(&folder, name);
	folder_close(&folder);
	if (fd < 0)
		return;
	struct end_watch *watch = gale_alloc(1, sizeof(*watch));
	watch->log = log;
	watch->name = gale_strdup(name);
	watch->connection = bufferevent_socket_new(log->base, fd, BEV_OPT_CLOSE_ON_FREE);
	LIST_INSERT_HEAD(&log->watches, watch, link);
	bufferevent_setcb(watch->connection, NULL, NULL, on_closed, watch);
	bufferevent_enable(watch->connection, EV_READ);
	evbuffer_add_printf(bufferevent_get_output(watch->connection), "{\"verb\":\"end\"}\n");
}

json_t *end_log_find(const struct end_log *log, const char *name)
{
	return member(log->ends, name);
}
