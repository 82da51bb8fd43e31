// SPDX-License-Identifier: BSD-3-Clause
// The devices spout: one event loop for all of a task's sources. The loop stands still while the
// feed wants nothing, so TCP slows the devices.
#include <stdlib.h>

#include <event2/event.h>
#include <event2/http.h>

#include <gale/deal.h>

#include "device.h"

#define CHECK_PERIOD (100 * GALE_MILLISECOND)

enum { NAMED_DOWN_MAX = 5 };

static void follow_roster(struct fleet *fleet)
{
	const struct entries *entries = roster_news(fleet->roster);
	if (!entries)
		return;
	bool *known = gale_alloc(entries->count + 1, sizeof *known);
	for (struct device *device = TAILQ_FIRST(&fleet->devices), *next; device; device = next) {
		next = TAILQ_NEXT(device, link);
		ptrdiff_t index = entries_find(entries, device->entry);
		if (index < 0)
			device_remove(device);
		else
			known[index] = true;
	}
	for (size_t i = 0; i < entries->count; i++)
		if (!known[i])
			device_add(fleet, entries->items[i]);
	free(known);
}

static void note_state(struct fleet *fleet)
{
	gale_buffer down = { 0 };
	unsigned count = 0, missing = 0;
	const struct device *device;
	TAILQ_FOREACH(device, &fleet->devices, link) {
		count++;
		if (device->state != DEVICE_CONNECTED && ++missing <= NAMED_DOWN_MAX)
			gale_buffer_printf(&down, "%s%s", missing == 1 ? "; not " : ", ",
					   device->name);
	}
	gale_note(fleet->task, "state", "connected to %u of %u%s%s", count - missing, count,
		  gale_buffer_string(&down), missing > NAMED_DOWN_MAX ? ", ..." : "");
	gale_buffer_free(&down);
	fleet->changed = false;
}

static void check_devices(evutil_socket_t fd, short events, void *argument)
{
	(void)fd, (void)events;
	struct fleet *fleet = argument;
	struct device *device;
	TAILQ_FOREACH(device, &fleet->devices, link)
		device_check(device);
	if (fleet->changed)
		note_state(fleet);
}

static void task_changed(evutil_socket_t fd, short events, void *io)
{
	(void)fd, (void)events;
	gale_io_arm(io);
}

static void serve(gale_feed *feed, void *argument)
{
	struct fleet *fleet = argument;
	gale_io *io = gale_feed_io(feed);
	fleet->sink = feed;
	struct event *check = event_new(fleet->base, -1, EV_PERSIST, check_devices, fleet);
	struct event *change =
		event_new(fleet->base, gale_io_fd(io), EV_READ | EV_PERSIST, task_changed, io);
	event_add(check, &(struct timeval){ .tv_usec = CHECK_PERIOD / GALE_MICROSECOND });
	event_add(change, NULL);
	for (bool hungry = true; gale_feed_wait(feed, hungry ? 0 : CHECK_PERIOD);) {
		for (gale_parcel *parcel; (parcel = gale_feed_returned(feed));)
			gale_parcel_free(parcel);
		follow_roster(fleet);
		if (!hungry)
			fleet->listening_since = gale_clock();
		hungry = gale_feed_hungry(feed);
		if (hungry)
			event_base_loop(fleet->base, EVLOOP_ONCE);
	}
	event_free(check);
	event_free(change);
}

static bool declare_sources(gale_node *node, const struct devices_options *options)
{
	for (size_t i = 0; i < options->sources.count; i++) {
		bool http;
		gale_url url;
		const char *why = device_parse(options, options->sources.items[i], &http, &url);
		for (size_t j = 0; !why && j < i; j++)
			if (strcmp(options->sources.items[i], options->sources.items[j]) == 0)
				why = "it is named twice";
		if (why)
			return gale_refuse(node, "sources", "source %zu: %s", i + 1, why);
	}
	for (size_t i = 0; i < options->headers.count; i++)
		if (strpbrk(options->headers.keys[i], ": \r\n") ||
		    strpbrk(options->headers.items[i], "\r\n"))
			return gale_refuse(node, "headers",
					   "header %zu is not one line of NAME: VALUE", i + 1);
	return true;
}

// With terms to track it is they that are dealt, and every task has every source.
static bool declare(gale_node *node, void *declared)
{
	struct devices_options *options = declared;
	if (!gale_option_given(node, "retries"))
		options->retries = -1;
	if (options->reliable)
		gale_declare_traits(node, GALE_TRACKED);
	options->roster.undealt = options->track.count;
	return declare_sources(node, options) &&
	       roster_declare(node, &options->roster, "sources", options->sources) &&
	       (!options->track.count || gale_declare_deal(node, "track", options->track));
}

static void add_encoded(gale_buffer *out, const char *text, char after)
{
	char *encoded = evhttp_uriencode(text, -1, 0);
	gale_buffer_printf(out, "%s%c", encoded, after);
	free(encoded);
}

static bool deal_terms(struct fleet *fleet)
{
	const struct devices_options *options = fleet->options;
	gale_list hand;
	if (!gale_deal(fleet->task, options->track, &hand))
		return false;
	gale_buffer terms = { 0 };
	add_encoded(&terms, options->track_parameter, '=');
	for (size_t i = 0; i < hand.count; i++)
		add_encoded(&terms, hand.items[i], i + 1 < hand.count ? ',' : '\0');
	gale_hand_free(&hand);
	fleet->terms = terms.data;
	return true;
}

static bool open_fleet(gale_task *task)
{
	const struct devices_options *options = gale_options(task);
	struct fleet *fleet = gale_state(task);
	*fleet = (struct fleet){ .task = task,
				 .options = options,
				 .base = event_base_new(),
				 .changed = true,
				 .connected = gale_gauge_new(task, "connected"),
				 .connects = gale_counter_new(task, "connects"),
				 .errors = gale_counter_new(task, "errors"),
				 .too_long = gale_counter_new(task, "too_long"),
				 .broken_lines = gale_counter_new(task, "broken_lines") };
	TAILQ_INIT(&fleet->devices);
	if (!fleet->base)
		return gale_abort(task, "cannot make an event loop");
	fleet->roster = roster_open(task, options->sources);
	if (!fleet->roster || (options->track.count && !deal_terms(fleet)))
		return false;
	fleet->feed = gale_feed_open(task, (gale_feed_settings){ .run = serve,
								 .argument = fleet,
								 .reliable = options->reliable,
								 .retries = options->retries,
								 .fleeting = true });
	return fleet->feed;
}

static void close_fleet(gale_task *task)
{
	struct fleet *fleet = gale_state(task);
	gale_feed_close(fleet->feed);
	roster_close(fleet->roster);
	while (!TAILQ_EMPTY(&fleet->devices))
		device_remove(TAILQ_FIRST(&fleet->devices));
	if (fleet->base)
		event_base_free(fleet->base);
	free(fleet->terms);
}

static const gale_option option_table[] = {
	GALE_OPTION(struct devices_options, sources, LIST,
		    "HOST:PORT or http(s) URLs, dealt to the tasks"),
	GALE_OPTION(struct devices_options, track, LIST,
		    "terms to deal instead; each task asks every source for its own"),
	GALE_OPTION(struct devices_options, track_parameter, TEXT,
		    "the query parameter that carries them", .fallback = "track"),
	GALE_OPTION(struct devices_options, headers, MAP, "HTTP headers to send", .secret = true),
	GALE_OPTION(struct devices_options, silence, DURATION,
		    "connect again to a source that sends nothing for this long"),
	GALE_OPTION(struct devices_options, reliable, BOOL,
		    "keep lines in memory, to replay on fail", .fallback = "true"),
	GALE_OPTION(struct devices_options, retries, INTEGER,
		    "replays before a line is given up; default no limit"),
	GALE_OPTION(struct devices_options, max_line, SIZE,
		    "a longer line is left out, and counted", .fallback = "16MiB", .min = 1,
		    .max = 64 << 20),
	ROSTER_OPTIONS,
};

static const gale_field fields[] = {
	GALE_FEED_FIELD(record, "text", "a line, without its end"),
	GALE_FEED_FIELD(origin, "source", "HOST:PORT, or the URL without credentials and query"),
};

GALE_SPOUT(devices, .help = "reads lines from TCP devices and streaming HTTP(S) sources",
	   .traits = GALE_EXTERNAL | GALE_LIVE | GALE_PADDED,
	   .options = GALE_OPTIONS(struct devices_options, option_table),
	   .output = GALE_SCHEMA(gale_feed_row, fields), .state_size = sizeof(struct fleet),
	   .declare = declare, .open = open_fleet, .close = close_fleet, GALE_FEED_CALLBACKS);
GALE_EXPORT(devices_spout)
