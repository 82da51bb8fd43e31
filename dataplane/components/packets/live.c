// SPDX-License-Identifier: BSD-3-Clause
// The `packets` spout's frames from ports.
#include "dataplane/components/packets/source.h"
#include "dataplane/port/ports.h"

static bool declare(gale_node *node, struct packets_options *options)
{
	if (options->loop || options->rate)
		return gale_refuse(node, options->loop ? "loop" : "rate",
				   "only captures can be looped or paced, not ports");
	if (!gale_option_given(node, "lateness"))
		options->lateness = 0; // a reader knows how far each of its queues has come
	options->declared = gale_node_alloc(node, 1, sizeof(struct port_list));
	return port_list_declare(options->declared, node, "ports", options->ports);
}

static enum port_depth depth_wanted(const gale_task *task)
{
	const struct packets_options *options = gale_options(task);
	for (unsigned stream = 0; gale_stream_name(task, stream); stream++) {
		const gale_schema *schema = gale_output(task, stream);
		for (uint32_t i = 0; i < schema->count; i++)
			if (gale_kind_is_view(schema->fields[i].kind) && !schema->fields[i].unused)
				return PORT_WHOLE_FRAMES;
	}
	if (options->program)
		return PORT_WHOLE_FRAMES;
	return options->inner ? PORT_ALL_HEADERS : PORT_OUTER_HEADERS;
}

static bool setup(gale_task *task, void *shared)
{
	const struct packets_options *options = gale_options(task);
	struct port_set **set = shared;
	*set = port_set_open(task, options->declared, depth_wanted(task));
	return *set;
}

static void teardown(gale_task *task, void *shared)
{
	(void)task;
	port_set_close(*(struct port_set **)shared);
}

static struct port_reader **reader_of(const struct packets_task *self)
{
	return self->state;
}

static bool open_reader(struct packets_task *self)
{
	*reader_of(self) = port_reader_open(*(struct port_set **)self->shared, self->task);
	emitter_set_watermark(&self->emitter, 0);
	return true;
}

static void close_reader(struct packets_task *self)
{
	port_reader_close(*reader_of(self));
}

static bool emit(void *emitter, const struct frame *frames, unsigned count)
{
	return emitter_push(emitter, frames, count);
}

// A watermark is a message to every task downstream, so it moves in steps.
static gale_step next(struct packets_task *self)
{
	static const int64_t step_ns = 25 * GALE_MILLISECOND;
	gale_step step = port_reader_poll(*reader_of(self), emit, &self->emitter);
	int64_t watermark = port_reader_watermark(*reader_of(self)) - self->options->lateness;
	emitter_set_watermark(&self->emitter, watermark / step_ns * step_ns);
	return step;
}

static gale_step flush(struct packets_task *self)
{
	return port_reader_drain(*reader_of(self), emit, &self->emitter);
}

const struct frame_source live_source = {
	.shared_size = sizeof(struct port_set *),
	.state_size = sizeof(struct port_reader *),
	.declare = declare,
	.setup = setup,
	.teardown = teardown,
	.open = open_reader,
	.close = close_reader,
	.next = next,
	.flush = flush,
};
