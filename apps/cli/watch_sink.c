// SPDX-License-Identifier: BSD-3-Clause
// The sink of `gale watch`. It only copies rows on its lcore; its I/O thread counts them.
#include <gale/gale.h>
#include <gale/sink.h>
#include <gale/state.h>
#include <gale/value.h>

#include "apps/cli/watch_traffic.h"

// The queue holds the rows that arrive while the view copies the flows.
enum { BATCH_BYTES = 256 << 10, QUEUE = 16, BUDGET_FRACTION = 4 };

enum { SRC, DST, SPORT, DPORT, PROTO, WINDOW, BYTES, PACKETS, FIELDS };
static const char *const names[FIELDS] = { "src",   "dst",    "sport", "dport",
					   "proto", "window", "bytes", "packets" };

struct watch_sink {
	gale_sink *sink;
	uint32_t offsets[FIELDS]; // in the input
	const gale_field *overflow, *lossy;
	int64_t closed;
	size_t reserved;
	bool ended;
};

static bool declare(gale_node *node, void *options)
{
	(void)options;
	for (size_t i = 0; i < FIELDS; i++)
		if (!gale_use(node, NULL, names[i]))
			return false;
	gale_use_role(node, GALE_MARK_OVERFLOW);
	gale_use_role(node, GALE_MARK_LOSSY);
	return true;
}

static gale_write_result count_batch(gale_io *io, gale_sink_batch *batch, void *traffic)
{
	(void)io;
	watch_traffic_add(traffic, (const struct watch_event *)batch->data.data,
			  batch->data.size / sizeof(struct watch_event));
	return GALE_WRITE_DONE;
}

static bool prepare(gale_task *task)
{
	struct watch_sink *self = gale_state(task);
	const gale_schema *input = gale_input(task);
	for (size_t i = 0; i < FIELDS; i++)
		self->offsets[i] = gale_schema_find(input, names[i])->offset;
	self->overflow = gale_schema_role(input, GALE_MARK_OVERFLOW);
	self->lossy = gale_schema_role(input, GALE_MARK_LOSSY);
	gale_hook_state(task, (gale_state_hooks){ .fixed = "it feeds one screen" });

	const size_t bytes =
		watch_traffic_begin(gale_argument(task), gale_budget(task) / BUDGET_FRACTION);
	self->reserved = gale_reserve(task, bytes) ? bytes : 0;
	self->sink = gale_sink_open(task, (gale_sink_settings){ .write = count_batch,
								.argument = gale_argument(task),
								.batch_bytes = BATCH_BYTES,
								.delay = 10 * GALE_MILLISECOND,
								.queue = QUEUE });
	return self->sink;
}

static void cleanup(gale_task *task)
{
	struct watch_sink *self = gale_state(task);
	gale_sink_close(self->sink);
	gale_unreserve(task, self->reserved);
}

static bool is_marked(const char *row, const gale_field *mark)
{
	return mark && !mark->unused && row[mark->offset];
}

static unsigned execute(gale_task *task, const void *rows, unsigned count)
{
	struct watch_sink *self = gale_state(task);
	if (gale_sink_full(self->sink))
		return 0;
	gale_buffer *out = gale_sink_buffer(self->sink);
	struct watch_event *event = (void *)gale_buffer_room(out, count * sizeof(*event));
	const size_t row_size = gale_input(task)->size;
	const uint32_t *at = self->offsets;
	for (const char *row = rows, *end = row + count * row_size; row < end; row += row_size)
		*event++ = (struct watch_event){
			{ *(const gale_ip *)(row + at[SRC]), *(const gale_ip *)(row + at[DST]),
			  *(const uint16_t *)(row + at[SPORT]),
			  *(const uint16_t *)(row + at[DPORT]), *(const uint8_t *)(row + at[PROTO]),
			  is_marked(row, self->overflow) ? WATCH_ALL_FIELDS : 0 },
			*(const int64_t *)(row + at[WINDOW]) / GALE_SECOND,
			{ *(const uint64_t *)(row + at[BYTES]),
			  *(const uint64_t *)(row + at[PACKETS]) },
			WATCH_ROW,
			is_marked(row, self->lossy),
		};
	out->size += count * sizeof(*event);
	gale_sink_commit(self->sink, 0, count);
	return count;
}

static void send_event(gale_task *task, struct watch_event event)
{
	const struct watch_sink *self = gale_state(task);
	gale_buffer_add(gale_sink_buffer(self->sink), &event, sizeof(event));
	gale_sink_resume(task);
}

static void watermark(gale_task *task, gale_time time)
{
	struct watch_sink *self = gale_state(task);
	const int64_t second = time.ns / GALE_SECOND;
	if (second <= self->closed || second >= INT64_MAX / GALE_SECOND - 1)
		return;
	self->closed = second;
	send_event(task, (struct watch_event){ .second = second, .kind = WATCH_TICK });
}

static gale_step flush(gale_task *task)
{
	struct watch_sink *self = gale_state(task);
	if (gale_flush_reason(task) == GALE_FLUSH_STEP) {
		self->closed = 0;
		send_event(task, (struct watch_event){ .kind = WATCH_STEP });
		return GALE_DONE;
	}
	if (!self->ended)
		send_event(task, (struct watch_event){ .kind = WATCH_END });
	self->ended = true;
	return gale_sink_flush(task);
}

GALE_BOLT(watch, .traits = GALE_UNORDERED, .state_size = sizeof(struct watch_sink),
	  .declare = declare, .prepare = prepare, .cleanup = cleanup, .execute = execute,
	  .watermark = watermark, .resume = gale_sink_resume, .flush = flush);

const gale_type *const watch_sink_type = &watch_bolt;
