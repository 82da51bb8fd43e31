// SPDX-License-Identifier: BSD-3-Clause
// Moves batches between edges and the frames of a session.
#include "control/cluster/link.h"

#include <stdlib.h>

#include <gale/memory.h>

enum {
	// More would only delay the batches of quiet edges behind those of busy ones.
	MOST_UNWRITTEN = 256 << 10,
	RECEIPT_EVERY = 128 << 10,
};

void link_add_outlet(struct link *link, struct edge *edge)
{
	GALE_APPEND(link->outlets, link->outlet_count, (struct outlet){ edge });
}

static unsigned history_size(const struct edge *edge)
{
	return edge->consumer->engine->graph->ring_batches + 1;
}

void link_add_inlet(struct link *link, struct edge *edge)
{
	GALE_APPEND(link->inlets, link->inlet_count,
		    (struct inlet){ edge,
				    .rows_after = gale_alloc(history_size(edge), sizeof(uint64_t)),
				    .watermark = { INT64_MIN } });
}

static uint32_t mix(uint32_t hash, uint32_t value)
{
	return (hash ^ value) * 0x01000193;
}

static uint32_t mix_edge(uint32_t hash, const struct edge *edge)
{
	const struct subscription *subscription = edge->subscription;
	const gale_schema *schema = &subscription->delivered;
	const uint32_t facts[] = {
		subscription->number,         subscription->tracked, gale_task_id(edge->producer),
		gale_task_id(edge->consumer), edge->capacity,        schema->size
	};
	for (size_t i = 0; i < GALE_COUNT(facts); i++)
		hash = mix(hash, facts[i]);
	for (uint32_t i = 0; i < schema->count; i++) {
		const gale_field *field = &schema->fields[i];
		hash = mix(mix(mix(hash, field->kind), field->offset), field->unused);
	}
	return hash;
}

uint32_t link_fingerprint(const struct link *link, bool reverse)
{
	uint32_t out = link->outlet_count, in = link->inlet_count;
	for (unsigned i = 0; i < link->outlet_count; i++)
		out = mix_edge(out, link->outlets[i].edge);
	for (unsigned i = 0; i < link->inlet_count; i++)
		in = mix_edge(in, link->inlets[i].edge);
	return reverse ? mix(mix(FRAME_VERSION, in), out) : mix(mix(FRAME_VERSION, out), in);
}

void link_free(struct link *link)
{
	for (unsigned i = 0; i < link->inlet_count; i++)
		free(link->inlets[i].rows_after);
	free(link->inlets);
	free(link->outlets);
	gale_buffer_free(&link->in);
	gale_buffer_free(&link->out);
}

// A short batch takes as much of the receiver's memory as a full one.
static int64_t price(const struct edge *edge, size_t payload)
{
	const size_t full = (size_t)edge->capacity * edge->subscription->delivered.size;
	return (int64_t)(sizeof(struct batch) + (payload > full ? payload : full));
}

// A tree's updates and verdicts are not tuples, and a tracked tuple is replayed.
static bool can_be_lost(const struct edge *edge)
{
	return !edge->subscription->tracked && !edge->subscription->system;
}

uint64_t link_restart(struct link *link, bool drained)
{
	uint64_t lost = 0;
	for (unsigned i = 0; i < link->outlet_count; i++) {
		struct outlet *outlet = &link->outlets[i];
		lost += !drained && can_be_lost(outlet->edge) ? outlet->undelivered : 0;
		outlet->undelivered = 0;
		outlet->credit = 0;
		outlet->restate = outlet->markers != 0;
	}
	for (unsigned i = 0; i < link->inlet_count; i++) {
		struct inlet *inlet = &link->inlets[i];
		inlet->credit = 0;
		inlet->reported = inlet->arrived;
	}
	link->out.size = link->in.size = 0;
	link->out_start = link->written = link->receipted = link->payload_end = 0;
	link->received = link->confirmed = 0;
	link->lost_tuples += lost;
	return lost;
}

static bool take_receipt(struct link *link, uint64_t received)
{
	if (received < link->receipted || received > link->written)
		return false;
	link->receipted = received;
	// Only when there is little left to move.
	if (received - link->out_start >= link->out.size / 8 * 7) {
		gale_buffer_drop(&link->out, received - link->out_start);
		link->out_start = received;
	}
	return true;
}

bool link_resume(struct link *link, uint64_t peer_received)
{
	// An earlier connection may have got further than the last one.
	link->written = link->out_start + link->out.size;
	link->in.size = 0;
	bool possible = take_receipt(link, peer_received);
	link->written = link->receipted;
	return possible;
}

static bool send_batch(struct link *link, struct outlet *outlet, struct batch *batch, int64_t now)
{
	if (link->leaving)
		batch->markers &= MARKER_WATERMARK;
	const size_t before = link->out.size;
	if (!frame_put_batch(&link->out, outlet - link->outlets, outlet->edge->subscription, batch,
			     now))
		return false;
	outlet->credit -=
		price(outlet->edge, link->out.size - before - sizeof(struct frame_header));
	outlet->undelivered += batch->count;
	if (batch->count > 0)
		outlet->markers &= ~MARKER_FLUSH;
	outlet->markers |= batch->markers;
	if (batch->markers & MARKER_WATERMARK)
		outlet->watermark = batch->watermark;
	link->payload_end = link->out_start + link->out.size;
	return true;
}

const char *link_collect(struct link *link, int64_t now)
{
	for (unsigned turn = 0; turn < link->outlet_count && link_unwritten(link) < MOST_UNWRITTEN;
	     turn++) {
		struct outlet *outlet = &link->outlets[link->next_outlet++ % link->outlet_count];
		if (outlet->restate && outlet->credit > 0) {
			struct batch standing = { .markers = outlet->markers,
						  .watermark = outlet->watermark };
			outlet->restate = !send_batch(link, outlet, &standing, now);
		}
		for (struct batch *batch;
		     outlet->credit > 0 && link_unwritten(link) < MOST_UNWRITTEN &&
		     (batch = edge_peek(outlet->edge)) != NULL;
		     edge_release(outlet->edge))
			if (!send_batch(link, outlet, batch, now))
				return "a batch of more than 1 GiB";
	}
	return NULL;
}

static bool put(struct inlet *inlet, struct batch *batch)
{
	const unsigned size = history_size(inlet->edge);
	const uint64_t rows = inlet->rows_after[inlet->batches % size] + batch->count;
	if (!edge_put(inlet->edge, batch))
		return false;
	inlet->rows_after[++inlet->batches % size] = rows;
	return true;
}

// Rows that the task has taken from the ring, and that the peer has not been told of.
static uint64_t unreported_rows(const struct inlet *inlet)
{
	const uint64_t batches = inlet->batches - edge_fill(inlet->edge);
	const uint64_t taken = inlet->rows_after[batches % history_size(inlet->edge)];
	return taken > inlet->reported ? taken - inlet->reported : 0;
}

static void queue(struct inlet *inlet, struct batch *batch)
{
	struct edge *edge = inlet->edge;
	inlet->ended = batch->markers & MARKER_END;
	if (edge->backlog == NULL && put(inlet, batch))
		return;
	*(edge->backlog == NULL ? &edge->backlog : &edge->backlog_last->next) = batch;
	edge->backlog_last = batch;
}

static const char *absorb_batch(struct link *link, const struct frame_header *header,
				const char *payload, int64_t now)
{
	if (header->edge >= link->inlet_count)
		return "a batch for an unknown edge";
	struct inlet *inlet = &link->inlets[header->edge];
	if (inlet->credit <= 0)
		return "a batch without credit";
	inlet->credit -= price(inlet->edge, header->size);
	link->receipt_due |= header->markers & MARKER_END;
	if (inlet->ended)
		return NULL; // from a task that has started again

	struct batch *batch = edge_batch(inlet->edge);
	const char *fault = frame_read_batch(header, payload, inlet->edge->subscription,
					     inlet->edge->capacity, batch, now);

	// Such a task may also be further back in time.
	if ((batch->markers & MARKER_WATERMARK) && batch->watermark.ns > inlet->watermark.ns)
		inlet->watermark = batch->watermark;
	batch->watermark = inlet->watermark;
	inlet->arrived += batch->count;
	queue(inlet, batch); // empty after a fault
	return fault;
}

static const char *absorb_credit(struct link *link, const struct frame_header *header)
{
	if (header->edge >= link->outlet_count)
		return "credit for an unknown edge";
	struct outlet *outlet = &link->outlets[header->edge];
	if (header->value < 0 || header->value > LINK_WINDOW - outlet->credit ||
	    header->count > outlet->undelivered)
		return "credit for what was not sent";
	outlet->credit += header->value;
	outlet->undelivered -= header->count;
	return NULL;
}

const char *link_absorb(struct link *link, int64_t now)
{
	const char *fault = NULL;
	size_t used = 0;
	for (struct frame_header header; fault == NULL && link->in.size - used >= sizeof(header);) {
		fault = frame_read_header(link->in.data + used, &header);
		if (fault != NULL || link->in.size - used - sizeof(header) < header.size)
			break;
		if (header.kind == FRAME_BATCH)
			fault = absorb_batch(link, &header, link->in.data + used + sizeof(header),
					     now);
		else if (header.kind == FRAME_CREDIT)
			fault = absorb_credit(link, &header);
		else if (!take_receipt(link, header.value))
			fault = "a receipt for what was not sent";
		used += sizeof(header) + header.size;
	}
	link->received += used;
	gale_buffer_drop(&link->in, used);
	return fault;
}

void link_deliver(struct link *link)
{
	for (unsigned i = 0; i < link->inlet_count; i++) {
		struct inlet *inlet = &link->inlets[i];
		for (struct batch *batch; (batch = inlet->edge->backlog) != NULL;) {
			struct batch *next = batch->next;
			batch->next = NULL;
			if (!put(inlet, batch)) {
				batch->next = next;
				break;
			}
			inlet->edge->backlog = next;
		}
	}
}

void link_confirm(struct link *link, bool all)
{
	for (unsigned i = 0; i < link->inlet_count; i++) {
		struct inlet *inlet = &link->inlets[i];
		const bool open = inlet->edge->backlog == NULL && !link->leaving;
		const int64_t credit = open ? LINK_WINDOW - inlet->credit : 0;
		const bool due = credit >= LINK_WINDOW / 4;
		const uint64_t rows = due || all ? unreported_rows(inlet) : 0;
		if (!due && rows == 0)
			continue;
		frame_put(&link->out, (struct frame_header){ .kind = FRAME_CREDIT,
							     .edge = i,
							     .count = rows,
							     .value = credit });
		inlet->credit += credit;
		inlet->reported += rows;
	}
	if (all || link->receipt_due || link->received - link->confirmed >= RECEIPT_EVERY) {
		frame_put(&link->out, (struct frame_header){ .kind = FRAME_RECEIPT,
							     .value = (int64_t)link->received });
		link->confirmed = link->received;
		link->receipt_due = false;
	}
}

bool link_is_flushed(const struct link *link)
{
	for (unsigned i = 0; i < link->outlet_count; i++)
		if (link->outlets[i].restate || edge_peek(link->outlets[i].edge) != NULL)
			return false;
	return link->receipted >= link->payload_end;
}

bool link_end_inlets(struct link *link)
{
	bool cut_short = false;
	for (unsigned i = 0; i < link->inlet_count; i++) {
		struct inlet *inlet = &link->inlets[i];
		if (inlet->ended)
			continue;
		struct batch *batch = edge_batch(inlet->edge);
		batch->markers = MARKER_END;
		queue(inlet, batch);
		cut_short = true;
	}
	return cut_short;
}

void link_discard(struct link *link)
{
	for (unsigned i = 0; i < link->outlet_count; i++) {
		struct outlet *outlet = &link->outlets[i];
		outlet->restate = false;
		for (struct batch *batch; (batch = edge_peek(outlet->edge)) != NULL;
		     edge_release(outlet->edge))
			link->lost_tuples += can_be_lost(outlet->edge) ? batch->count : 0;
	}
}
