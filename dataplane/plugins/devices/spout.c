// SPDX-License-Identifier: BSD-3-Clause
// The devices spout: one event loop for all of a task's sources. The loop pauses while the feed has
// no room, so that TCP's flow control slows the devices.
#include <stdlib.h>

#include <event2/event.h>
#include <event2/http.h>

#include <gale/deal.h>
#include <gale/loss.h>
#include <gale/state.h>

#include "device.h"

#define CHECK_PERIOD (100 * GALE_MILLISECOND)

enum { NAMED_DOWN_MAX = 5 };

static void note_state(struct devices_task *spout)
{
	GALE_AUTO_BUFFER gale_buffer down = { 0 };
	unsigned count = 0, missing = 0;
	const struct devices_source *device;
	TAILQ_FOREACH(device, &spout->devices, link) {
		count++;
		if (device->state != DEVICE_CONNECTED && ++missing <= NAMED_DOWN_MAX)
			gale_buffer_printf(&down, "%s%s", missing == 1 ? "; not " : ", ",
					   device->url.address.text);
	}
	gale_note(spout->task, "state", "connected to %u of %u%s%s", count - missing, count,
		  gale_buffer_string(&down), missing > NAMED_DOWN_MAX ? ", ..." : "");
	spout->changed = false;
}

// Runs between the connections' callbacks, after the task has acted or a parcel was put.
static void wait_for_room(void *argument)
{
	struct devices_task *spout = argument;
	for (;;) {
		for (gale_parcel *parcel; (parcel = gale_feed_returned(spout->thread_feed));)
			gale_parcel_free(parcel);
		roster_update(spout->roster, device_add, device_remove);
		if (gale_feed_hungry(spout->thread_feed) ||
		    !gale_feed_wait(spout->thread_feed, CHECK_PERIOD))
			return;
		spout->listening_since = gale_clock();
	}
}

static void after_put(evutil_socket_t fd, short events, void *spout)
{
	(void)fd, (void)events;
	wait_for_room(spout);
}

static void check_devices(evutil_socket_t fd, short events, void *argument)
{
	(void)fd, (void)events;
	struct devices_task *spout = argument;
	roster_update(spout->roster, device_add, device_remove);
	struct devices_source *device;
	TAILQ_FOREACH(device, &spout->devices, link)
		device_check(device);
	if (spout->changed)
		note_state(spout);
}

static void serve(gale_feed *feed, void *argument)
{
	struct devices_task *spout = argument;
	spout->thread_feed = feed;
	spout->after_put = event_new(spout->base, -1, 0, after_put, spout);
	struct event *check = event_new(spout->base, -1, EV_PERSIST, check_devices, spout);
	event_add(check, &(struct timeval){ .tv_usec = CHECK_PERIOD / GALE_MICROSECOND });
	gale_io_dispatch(gale_feed_io(feed), spout->base, wait_for_room, spout);
	event_free(check);
	event_free(spout->after_put);
}

static bool declare_sources(gale_node *node, const struct devices_options *options)
{
	for (size_t i = 0; i < options->sources.count; i++) {
		bool http;
		gale_url url;
		const char *why = device_parse(options, options->sources.items[i], &http, &url);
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

// With `track`, the terms are dealt to the tasks, and every task connects to every source.
static bool declare(gale_node *node, void *declared)
{
	struct devices_options *options = declared;
	if (!gale_option_given(node, "retries"))
		options->retries = -1;
	if (options->reliable)
		gale_declare_traits(node, GALE_TRACKED);
	options->roster.all_tasks = options->track.count;
	return declare_sources(node, options) &&
	       roster_declare(node, &options->roster, "sources", options->sources) &&
	       (!options->track.count || gale_declare_deal(node, "track", options->track));
}

static void add_encoded(gale_buffer *out, const char *text, char after)
{
	GALE_AUTO_FREE char *encoded = evhttp_uriencode(text, -1, 0);
	gale_buffer_printf(out, "%s%c", encoded, after);
}

static bool deal_terms(struct devices_task *spout)
{
	const struct devices_options *options = spout->options;
	gale_list share;
	if (!gale_deal(spout->task, options->track, &share))
		return false;
	gale_buffer terms = { 0 };
	add_encoded(&terms, options->track_parameter, '=');
	for (size_t i = 0; i < share.count; i++)
		add_encoded(&terms, share.items[i], i + 1 < share.count ? ',' : '\0');
	gale_hand_free(&share);
	spout->terms = terms.data;
	return true;
}

static bool has_http_source(const struct devices_options *options)
{
	bool http = options->track.count;
	for (size_t i = 0; !http && i < options->sources.count; i++)
		device_parse(options, options->sources.items[i], &http, &(gale_url){ 0 });
	return http;
}

static bool open_task(gale_task *task)
{
	const struct devices_options *options = gale_options(task);
	struct devices_task *spout = gale_state(task);
	*spout = (struct devices_task){
		.task = task,
		.options = options,
		.base = event_base_new(),
		.changed = true,
		.connected = gale_gauge_new(task, "connected"),
		.connects = gale_counter_new(task, "connects"),
		.errors = gale_counter_new(task, "errors"),
		.too_long = gale_loss_new(task, "too_long", "line", "too long"),
		.broken_lines = gale_loss_new(task, "broken_lines", "line",
					      "cut short by a dropped connection")
	};
	TAILQ_INIT(&spout->devices);
	if (!spout->base)
		return gale_abort(task, "cannot make an event loop");
	spout->roster = roster_open(task, options->sources);
	if (!spout->roster || (options->track.count && !deal_terms(spout)))
		return false;
	if (has_http_source(options))
		gale_hook_state(
			task, (gale_state_hooks){ .fixed = "its HTTP streams would have to connect "
							   "again, and would lose lines" });
	spout->feed = gale_feed_open(task, (gale_feed_settings){ .run = serve,
								 .argument = spout,
								 .reliable = options->reliable,
								 .retries = options->retries,
								 .fleeting = true });
	return spout->feed;
}

static gale_task *heir_of(gale_task *task, const gale_parcel *parcel, const char *origin)
{
	(void)parcel;
	for (unsigned i = 0; i < gale_heir_count(task); i++) {
		const struct devices_task *heir = gale_state(gale_heir(task, i));
		const struct devices_source *device;
		TAILQ_FOREACH(device, &heir->devices, link)
			if (strcmp(device->name, origin) == 0)
				return heir->task;
	}
	return gale_heir(task, 0); // the coordinator has removed its source
}

static bool migrate(gale_task *task)
{
	const struct devices_task *spout = gale_state(task);
	roster_migrate(spout->roster, spout->options->sources, device_move);
	return gale_feed_migrate(task, heir_of);
}

static void close_task(gale_task *task)
{
	struct devices_task *spout = gale_state(task);
	gale_feed_close(spout->feed);
	roster_close(spout->roster);
	while (!TAILQ_EMPTY(&spout->devices))
		device_remove(TAILQ_FIRST(&spout->devices));
	if (spout->base)
		event_base_free(spout->base);
	free(spout->terms);
}

static const gale_option option_table[] = {
	GALE_OPTION(struct devices_options, sources, LIST,
		    "HOST:PORT or http(s) URLs, dealt to the tasks", .secret = true),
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
	GALE_FEED_FIELD(origin, "source", "HOST:PORT, or the URL without credentials and query",
			.role = GALE_ROLE_ORIGIN),
};

GALE_SPOUT(devices, .help = "reads lines from TCP devices and streaming HTTP(S) sources",
	   .traits = GALE_EXTERNAL | GALE_LIVE | GALE_PADDED,
	   .options = GALE_OPTIONS(struct devices_options, option_table),
	   .output = GALE_SCHEMA(gale_feed_row, fields), .state_size = sizeof(struct devices_task),
	   .declare = declare, .open = open_task, .close = close_task, .migrate = migrate,
	   GALE_FEED_CALLBACKS);
GALE_EXPORT(devices_spout)
