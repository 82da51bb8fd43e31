// SPDX-License-Identifier: BSD-3-Clause
// One source of the devices spout: a TCP connection or a streaming HTTP response, cut into lines,
// and connected again whenever it ends. All of it runs in the event loop of the I/O thread.
#pragma once

#include <sys/queue.h>

#include <gale/feed.h>
#include <gale/lines.h>

#include "../roster/roster.h"

struct devices_options {
	struct roster_options roster;
	gale_list sources, track, headers;
	const char *track_parameter;
	int64_t max_line, silence, retries;
	bool reliable;
};

// What the devices of a task share.
struct devices_task {
	gale_feed *feed;
	gale_task *task;
	const struct devices_options *options;
	struct roster *roster;
	struct event_base *base;
	TAILQ_HEAD(, devices_source) devices;
	char *terms; // this task's, as a query parameter; NULL without `track`
	int64_t listening_since; // back-pressure and deactivation do not count as silence
	bool changed; // the note `state` is out of date
	gale_feed *thread_feed; // the thread can run before gale_feed_open has returned `feed`
	struct event *after_put;
	gale_counter *connected, *connects, *errors, *too_long, *broken_lines;
};

struct devices_source {
	TAILQ_ENTRY(devices_source) link;
	struct devices_task *spout;
	char *name; // without credentials or query; messages name only the address, since a path
		    // may be a secret too
	bool http;
	gale_url url; // for TCP, only its address
	enum { DEVICE_WAITING, DEVICE_RESOLVING, DEVICE_CONNECTING, DEVICE_CONNECTED } state;
	int64_t since; // when it entered that state, or last sent something
	int64_t retry_at;
	unsigned failures;
	struct event *timer;
	struct devices_lookup *lookup;
	struct bufferevent *socket;
	struct evhttp_connection *connection;
	gale_line_reader lines;
};

// Reads HOST:PORT, tcp://HOST:PORT or an http or https URL. Returns NULL, or what is wrong.
const char *device_parse(const struct devices_options *options, const char *entry, bool *http,
			 gale_url *url);

// These two are for roster_update. An entry that cannot be used is reported, and left out.
void *device_add(void *state, const char *entry);
void device_remove(void *source);
struct roster *device_move(void *source, gale_task *heir); // for roster_migrate
// Gives up a connection that takes too long to open, or has been silent for too long.
void device_check(struct devices_source *device);

// lookup.c runs the system's resolver on a thread, so that one slow name delays no other device.
struct devices_lookup *lookup_start(const gale_address *address, unsigned attempt);
// False while it is under way. Then `why` is NULL, or the cause of its failure.
bool lookup_result(const struct devices_lookup *lookup, gale_endpoint *endpoint, const char **why);
void lookup_release(struct devices_lookup *lookup); // at any time; it accepts NULL
