// SPDX-License-Identifier: BSD-3-Clause
// The `transmit` sink: sends each row's frame on a port.
#include <stdlib.h>
#include <sys/param.h>

#include <gale/buffer.h>
#include <gale/gale.h>
#include <gale/port.h>
#include <gale/value.h>

#include "spread.h"

// A fast NIC empties its queue sooner than a sleeping lcore wakes. So a task polls a full queue,
// and sleeps between attempts only once it has had no room for this long.
#define POLL_FULL_QUEUE GALE_MILLISECOND

enum { WHEN_FULL_WAIT, WHEN_FULL_DROP };

struct transmit_options {
	gale_list ports;
	int when_full;
	bool allow_loops;
	const gale_tx_list *list; // made by declare
};

struct transmit_input {
	const gale_field *frame, *wire, *link, *time; // all but the first may be NULL
	size_t row_size;
	struct transmit_spread spread;
};

// The frames for one port. If it has no room for them, they are copied and wait here.
struct transmit_burst {
	gale_frame frames[GALE_BURST_MAX];
	unsigned first, end;
	gale_buffer copies;
};

struct transmit_task {
	gale_tx *tx;
	struct transmit_input *inputs;
	size_t input_count;
	struct transmit_burst *bursts; // by port
	unsigned port_count;
	int64_t blocked_since; // when frames that wait last made progress; 0 if none waits
};

static struct transmit_input layout_of(const gale_schema *schema)
{
	return (struct transmit_input){
		.frame = field_of_kind(schema, "frame", GALE_BYTES),
		.wire = field_of_kind(schema, "wire_bytes", GALE_U32),
		.link = field_of_kind(schema, "link", GALE_U16),
		.time = field_of_kind(schema, "time", GALE_TIME),
		.row_size = schema->size,
	};
}

static bool declare(gale_node *node, void *argument)
{
	struct transmit_options *options = argument;
	for (unsigned input = 0; input < gale_offered_inputs(node); input++) {
		const struct transmit_input layout = layout_of(gale_offered(node, input));
		if (!layout.frame)
			return gale_refuse(node, "from",
					   "each input must be packets, with the field frame");
		const gale_field *used[] = { layout.frame, layout.wire, layout.link, layout.time };
		for (size_t i = 0; i < GALE_COUNT(used); i++)
			if (used[i])
				gale_use_in(node, NULL, input, used[i]->name);
		if (options->ports.count > 1)
			spread_declare(node, input);
	}
	// Waiting would only move the loss to the port that is read, and hold up its other outputs.
	if (!gale_option_given(node, "when_full") && gale_offered_live(node))
		options->when_full = WHEN_FULL_DROP;
	options->list = gale_tx_declare(node, "ports", options->ports);
	return options->list;
}

static bool setup(gale_task *task)
{
	const struct transmit_options *options = gale_options(task);
	const gale_tx_settings settings = { options->when_full == WHEN_FULL_WAIT,
					    options->allow_loops };
	gale_tx **tx = gale_shared(task);
	*tx = gale_tx_open(task, options->list, settings);
	return *tx;
}

static void teardown(gale_task *task)
{
	gale_tx_close(*(gale_tx **)gale_shared(task));
}

// The offsets of the fields that make a frame. As a local copy they stay in registers, whereas each
// store to a frame would make the compiler load the input's again.
struct transmit_offsets {
	uint32_t frame, wire, link;
};

enum { NO_FIELD = UINT16_MAX };

static struct transmit_offsets offsets_of(const struct transmit_input *input)
{
	return (struct transmit_offsets){ input->frame->offset,
					  input->wire ? input->wire->offset : NO_FIELD,
					  input->link ? input->link->offset : NO_FIELD };
}

static inline void read_frame(struct transmit_offsets at, const char *row, gale_frame *frame)
{
	enum { ETHERNET = 1 };
	const gale_bytes bytes = *(const gale_bytes *)(row + at.frame);
	const uint16_t link = at.link != NO_FIELD ? *(const uint16_t *)(row + at.link) : ETHERNET;
	frame->data = bytes.data;
	frame->captured = bytes.size;
	frame->wire = at.wire != NO_FIELD ? *(const uint32_t *)(row + at.wire) : bytes.size;
	frame->link = link == ETHERNET ? GALE_LINK_ETHERNET : gale_link_of_type(link);
}

static void gather(struct transmit_task *self, struct transmit_input *input, const char *row,
		   unsigned count)
{
	const struct transmit_offsets offsets = offsets_of(input);
	const size_t row_size = input->row_size;
	if (self->port_count == 1) {
		gale_frame *frames = self->bursts->frames;
		for (unsigned i = 0; i < count; i++, row += row_size)
			read_frame(offsets, row, &frames[i]);
		self->bursts->end = count;
		return;
	}
	for (unsigned i = 0; i < count; i++, row += row_size) {
		gale_frame frame = { 0 };
		read_frame(offsets, row, &frame);
		if (input->time)
			frame.time = ((const gale_time *)gale_field_in(row, input->time))->ns;
		struct transmit_burst *burst =
			&self->bursts[spread_choose(&input->spread, row, &frame)];
		burst->frames[burst->end++] = frame;
	}
}

static void keep_copies(struct transmit_burst *burst)
{
	size_t size = 0;
	for (unsigned i = burst->first; i < burst->end; i++)
		size += burst->frames[i].captured;
	char *room = gale_buffer_room(&burst->copies, size);
	for (gale_frame *frame = burst->frames + burst->first; frame < burst->frames + burst->end;
	     frame++) {
		frame->data = memcpy(room, frame->data, frame->captured);
		room += frame->captured;
	}
}

// Returns true if no frame is left waiting.
static bool send_bursts(gale_task *task, struct transmit_task *self)
{
	const bool are_copies = self->blocked_since;
	bool progress = !are_copies, left = false;
	for (unsigned port = 0; port < self->port_count; port++) {
		struct transmit_burst *burst = &self->bursts[port];
		if (!burst->end)
			continue;
		const unsigned taken =
			gale_tx_send(self->tx, task, port, burst->frames + burst->first,
				     burst->end - burst->first);
		progress |= taken > 0;
		burst->first += taken;
		if (burst->first == burst->end)
			burst->first = burst->end = 0;
		else if (!are_copies)
			keep_copies(burst);
		left |= burst->end > 0;
	}
	self->blocked_since = !left ? 0 : progress ? gale_clock() : self->blocked_since;
	if (left)
		gale_wake_after(task, gale_clock() - self->blocked_since < POLL_FULL_QUEUE
					      ? 0
					      : POLL_FULL_QUEUE);
	return !left;
}

static unsigned execute(gale_task *task, const void *rows, unsigned count)
{
	struct transmit_task *self = gale_state(task);
	struct transmit_input *input = &self->inputs[gale_current_input(task)];
	unsigned taken = 0;
	for (bool room = !self->blocked_since || send_bursts(task, self); room && taken < count;) {
		const unsigned step = MIN(count - taken, (unsigned)GALE_BURST_MAX);
		gather(self, input, (const char *)rows + taken * input->row_size, step);
		taken += step;
		room = send_bursts(task, self) && (taken == count || !gale_should_yield(task));
	}
	return taken;
}

static gale_step resume(gale_task *task)
{
	struct transmit_task *self = gale_state(task);
	send_bursts(task, self);
	return gale_tx_resume(self->tx, task);
}

static gale_step flush(gale_task *task)
{
	struct transmit_task *self = gale_state(task);
	return send_bursts(task, self) ? gale_tx_flush(self->tx, task) : GALE_WAITING;
}

static bool prepare(gale_task *task)
{
	const struct transmit_options *options = gale_options(task);
	struct transmit_task *self = gale_state(task);
	self->tx = *(gale_tx **)gale_shared(task);
	self->port_count = options->ports.count;
	self->bursts = gale_alloc(self->port_count, sizeof(*self->bursts));
	for (const gale_link *link; (link = gale_input_link(task, self->input_count));)
		GALE_APPEND(self->inputs, self->input_count, layout_of(link->schema));
	for (size_t i = 0; i < self->input_count; i++)
		spread_open(&self->inputs[i].spread, task, i, self->port_count);
	gale_hook_state(task, (gale_state_hooks){ .settle = flush });
	return true;
}

static void cleanup(gale_task *task)
{
	struct transmit_task *self = gale_state(task);
	for (size_t i = 0; i < self->input_count; i++)
		spread_close(&self->inputs[i].spread);
	for (unsigned i = 0; i < self->port_count; i++)
		gale_buffer_free(&self->bursts[i].copies);
	free(self->inputs);
	free(self->bursts);
}

#define OPTION(...) GALE_OPTION(struct transmit_options, __VA_ARGS__)

static const gale_option option_table[] = {
	OPTION(ports, LIST,
	       "interfaces, PCI addresses or DPDK devices to send on; several share the flows",
	       .required = true),
	OPTION(when_full, CHOICE,
	       "if a queue is full or a link is down: wait, or drop if the input is live",
	       .choices = GALE_CHOICES("wait", "drop")),
	OPTION(allow_loops, BOOL, "run even if what is sent comes back to this bolt"),
};

GALE_BOLT(transmit, .help = "sends packets on a port, or spreads their flows over several",
	  .traits = GALE_LEAVES_VIEWS | GALE_MIXED_INPUTS,
	  .options = GALE_OPTIONS(struct transmit_options, option_table),
	  .state_size = sizeof(struct transmit_task), .shared_size = sizeof(gale_tx *),
	  .declare = declare, .setup = setup, .teardown = teardown, .prepare = prepare,
	  .cleanup = cleanup, .execute = execute, .resume = resume, .flush = flush);
GALE_EXPORT(transmit_bolt)
