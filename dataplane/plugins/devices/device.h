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
struct fleet {
	gale_feed *feed;
	gale_task *task;
	const struct devices_options *options;
	struct roster *roster;
	struct event_base *base;
	TAILQ_HEAD(, device) devices;
	char *terms; // this task's, as a query parameter; NULL without `track`
	int64_t listening_since; // back-pressure and deactivation do not count as silence
	bool changed;
	gale_feed *sink; // the feed, as the thread was given it
	gale_counter *connected, *connects, *errors, *too_long, *broken_lines;
};

struct device {
	TAILQ_ENTRY(device) link;
	struct fleet *fleet;
	char *entry;
	char *name; // without credentials or query
	bool http;
	gale_url url; // for TCP, only its address
	enum { DEVICE_WAITING, DEVICE_RESOLVING, DEVICE_CONNECTING, DEVICE_CONNECTED } state;
	int64_t since; // it entered that state, or last sent something
	int64_t retry_at;
	unsigned failures;
	struct event *timer;
	struct lookup *lookup;
	struct bufferevent *socket;
	struct evhttp_connection *connection;
	gale_line_reader lines;
};

// Reads HOST:PORT, tcp://HOST:PORT or an http or https URL. Returns NULL, or what is wrong.
const char *device_parse(const struct devices_options *options, const char *entry, bool *http,
			 gale_url *url);

// An entry that cannot be used is reported, and left out.
void device_add(struct fleet *fleet, const char *entry);
void device_remove(struct device *device);
// Gives up a connection that takes too long to open, or has been silent for too long.
void device_check(struct device *device);
