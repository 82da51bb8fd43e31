// SPDX-License-Identifier: BSD-3-Clause
// The `packets` spout: a row for each IP packet of captures or ports.
#include <stdlib.h>

#include <gale/value.h>

#include "dataplane/components/packets/row.h"
#include "dataplane/components/packets/source.h"
#include "dataplane/packet/filter.h"

#define OPTION(...) GALE_OPTION(struct packets_options, __VA_ARGS__)

static const gale_option option_table[] = {
	OPTION(input, LIST, "captures (pcap or pcapng; gzip, zstd or xz), folders of them, or -",
	       .reads = true),
	OPTION(ports, LIST,
	       "interfaces, PCI addresses or DPDK devices to receive from; xdp:INTERFACE "
	       "takes the traffic from the host"),
	OPTION(filter, TEXT, "count only what this tcpdump expression matches"),
	OPTION(inner, BOOL, "look inside tunnels, at the innermost IP header"),
	OPTION(from, TEXT, "leave out packets before this time (RFC 3339, or epoch seconds)"),
	OPTION(to, TEXT, "leave out packets from this time on"),
	OPTION(lateness, DURATION, "how long a window waits for packets that are out of order",
	       .fallback = "1s", .max = FRAME_TIME_MAX),
	OPTION(loop, INTEGER, "load the captures into memory and play them this many times",
	       .min = 1, .max = UINT32_MAX),
	OPTION(rate, INTEGER, "play the captures at this many packets a second", .min = 1),
};

static bool parse_time(gale_node *node, const char *option, const char *text, int64_t *ns)
{
	if (!text || gale_parse_value(GALE_TIME, text, strlen(text), ns))
		return true;
	return gale_refuse(node, option, "\"%s\" is not %s", text, gale_kind_expects(GALE_TIME));
}

static bool declare_selection(gale_node *node, struct packets_options *options)
{
	options->from_time = INT64_MIN;
	options->to_time = INT64_MAX;
	if (!parse_time(node, "from", options->from, &options->from_time) ||
	    !parse_time(node, "to", options->to, &options->to_time))
		return false;
	if (options->from_time > options->to_time)
		return gale_refuse(node, "to", "%s is before %s", options->to, options->from);
	if (!options->filter || !options->filter[0])
		return true;
	char *error = NULL;
	options->program = packet_filter_new(options->filter, &error);
	if (error)
		gale_refuse(node, "filter", "bad filter \"%s\": %s", options->filter, error);
	free(error);
	return options->program;
}

static bool declare(gale_node *node, void *argument)
{
	struct packets_options *options = argument;
	if (!options->input.count == !options->ports.count)
		return gale_refuse(node, NULL, "give either input (captures) or ports");
	options->source = options->ports.count ? &live_source : &file_source;
	gale_declare_stream(node, "non_ip", &frame_schema);
	gale_declare_stream(node, "malformed", &frame_schema);
	return declare_selection(node, options) &&
	       (!options->source->declare || options->source->declare(node, options));
}

static void release(void *argument)
{
	struct packets_options *options = argument;
	if (options->source && options->source->release)
		options->source->release(options);
	packet_filter_free(options->program);
}

static const struct frame_source *source_of(const gale_task *task)
{
	return ((const struct packets_options *)gale_options(task))->source;
}

static bool setup(gale_task *task)
{
	const struct frame_source *source = source_of(task);
	void **shared = gale_shared(task);
	*shared = gale_alloc(1, source->shared_size);
	return !source->setup || source->setup(task, *shared);
}

static void teardown(gale_task *task)
{
	void **shared = gale_shared(task);
	if (source_of(task)->teardown)
		source_of(task)->teardown(task, *shared);
	free(*shared);
}

static bool open_task(gale_task *task)
{
	const struct frame_source *source = source_of(task);
	struct packets_task *self = gale_state(task);
	self->task = task;
	self->options = gale_options(task);
	self->shared = *(void **)gale_shared(task);
	self->state = gale_alloc(1, source->state_size);
	emitter_open(&self->emitter, task);
	return !source->open || source->open(self);
}

static void pass_on(gale_task *task, void (*callback)(struct packets_task *self))
{
	if (callback)
		callback(gale_state(task));
}

static void close_task(gale_task *task)
{
	struct packets_task *self = gale_state(task);
	pass_on(task, source_of(task)->close);
	emitter_close(&self->emitter);
	free(self->state);
}

static void activate(gale_task *task)
{
	pass_on(task, source_of(task)->activate);
}

static void deactivate(gale_task *task)
{
	pass_on(task, source_of(task)->deactivate);
}

static void tick(gale_task *task)
{
	pass_on(task, source_of(task)->tick);
}

static gale_step next(gale_task *task)
{
	struct packets_task *self = gale_state(task);
	return self->options->source->next(self);
}

static gale_step flush(gale_task *task)
{
	const struct frame_source *source = source_of(task);
	return source->flush ? source->flush(gale_state(task)) : GALE_DONE;
}

GALE_SPOUT(packets, .help = "a row for each IP packet of captures or ports",
	   .traits = GALE_REPLICATED | GALE_TOGETHER | GALE_TRIMMED,
	   .options = GALE_OPTIONS(struct packets_options, option_table),
	   .output = GALE_SCHEMA(struct packet_row, packet_fields),
	   .state_size = sizeof(struct packets_task), .shared_size = sizeof(void *),
	   .declare = declare, .release = release, .setup = setup, .teardown = teardown,
	   .open = open_task, .close = close_task, .activate = activate, .deactivate = deactivate,
	   .next = next, .flush = flush, .tick = tick);
GALE_EXPORT(packets_spout)
