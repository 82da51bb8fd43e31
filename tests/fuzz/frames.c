// SPDX-License-Identifier: BSD-3-Clause
// Whatever a peer sends, in whatever pieces, a link delivers only batches that can be read whole.
#include <assert.h>

#include "control/cluster/link.h"

struct row {
	gale_text text;
	gale_bytes bytes;
	uint64_t number;
	bool flag;
};

static const gale_field fields[] = { GALE_FIELD(struct row, text), GALE_FIELD(struct row, bytes),
				     GALE_FIELD(struct row, number), GALE_FIELD(struct row, flag) };
static uint32_t views[] = { offsetof(struct row, text), offsetof(struct row, bytes) };
static const struct subscription subscriptions[] = {
	{ .delivered = GALE_SCHEMA(struct row, fields),
	  .visible = GALE_SCHEMA(struct row, fields),
	  .views = views,
	  .view_count = 2,
	  .tracked = true },
	{ .delivered = { .size = 1 } },
	{ .delivered = { .size = sizeof(struct row_context) } },
};

static void ignore(void *context, gale_task *task)
{
	(void)context, (void)task;
}

static void consume(struct edge *edge)
{
	static volatile char sink;
	for (const struct batch *batch; (batch = edge_peek(edge)) != NULL; edge_release(edge)) {
		assert(batch->count <= edge->capacity);
		assert(!(batch->markers & MARKER_GAP) || batch->gap.kind <= GALE_GAP_PARTLY_UNSEEN);
		const struct row *rows = (const struct row *)batch->rows;
		for (unsigned i = 0; edge->subscription->view_count && i < batch->count; i++) {
			sink = rows[i].text.data[rows[i].text.size + GALE_VIEW_PADDING - 1];
			sink = (char)rows[i].bytes.data[rows[i].bytes.size + GALE_VIEW_PADDING - 1];
			sink = (char)(rows[i].flag + batch->tokens[i].root);
		}
	}
	(void)sink;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct graph graph = { .ring_batches = 2, .batch_rows = 4 };
	static struct engine engine = { .graph = &graph, .share.notify = ignore };
	static const struct component component;
	static gale_task task = { .engine = &engine, .component = &component, .remote = true };
	struct edge *edges[] = { edge_new(&subscriptions[0], &task, &task),
				 edge_new(&subscriptions[1], &task, &task),
				 edge_new(&subscriptions[1], &task, &task),
				 edge_new(&subscriptions[2], &task, &task) };
	struct mesh_link link = { 0 };
	link_add_rx_edge(&link, edges[0]);
	link_add_rx_edge(&link, edges[1]);
	link_add_rx_edge(&link, edges[3]);
	link_add_tx_edge(&link, edges[2]);
	link_confirm(&link, true);
	link.written = link.out.size;

	for (size_t at = 0, piece = 1 + size % 61; at < size; at += piece) {
		gale_buffer_add(&link.in, data + at, piece < size - at ? piece : size - at);
		if (link_decode(&link, 1) != NULL)
			break;
		assert(link.tx_edges[0].credit <= LINK_WINDOW && link.receipted <= link.written);
		if (at % 3 == 0) {
			consume(edges[0]);
			consume(edges[1]);
			consume(edges[3]);
		}
		link_deliver(&link);
		link_confirm(&link, false);
	}
	link_restart(&link, false);
	link_mark_lost(&link);
	link_end_rx_edges(&link, true);
	consume(edges[0]);
	link_free(&link);
	for (size_t i = 0; i < GALE_COUNT(edges); i++)
		edge_free(edges[i]);
	return 0;
}
