// SPDX-License-Identifier: BSD-3-Clause
// Moves batches between edges and the frames of a session.
#include "control/cluster/link.h"

#include <stdlib.h>
#include <sys/param.h>

#include <gale/memory.h>

#include "dataplane/base/clock.h"

enum {
	// A longer queue would only delay the batches of quiet edges behind those of busy ones.
	MAX_UNWRITTEN = 256 << 10,
	RECEIPT_EVERY = 128 << 10,
};

void link_add_tx_edge(struct mesh_link *link, struct edge *edge)
{
	GALE_APPEND(link->tx_edges, link->tx_count,
		    (struct link_tx_edge){ edge, .progress = progress_new(edge) });
}

static unsigned history_size(const struct edge *edge)
{
	return edge->consumer->engine->graph->ring_batches + 1;
}

void link_add_rx_edge(struct mesh_link *link, struct edge *edge)
{
	GALE_APPEND(link->rx_edges, link->rx_count,
		    (struct link_rx_edge){
			    edge, .rows_after = gale_alloc(history_size(edge), sizeof(uint64_t)),
			    .resumes_from = INT64_MIN, .progress = progress_new(edge) });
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

uint32_t link_fingerprint(const struct mesh_link *link, bool reverse)
{
	uint32_t out = link->tx_count, in = link->rx_count;
	for (unsigned i = 0; i < link->tx_count; i++)
		out = mix_edge(out, link->tx_edges[i].edge);
	for (unsigned i = 0; i < link->rx_count; i++)
		in = mix_edge(in, link->rx_edges[i].edge);
	return reverse ? mix(mix(FRAME_VERSION, in), out) : mix(mix(FRAME_VERSION, out), in);
}

void link_free(struct mesh_link *link)
{
	for (unsigned i = 0; i < link->rx_count; i++)
		free(link->rx_edges[i].rows_after);
	free(link->rx_edges);
	free(link->tx_edges);
	gale_buffer_free(&link->in);
	gale_buffer_free(&link->out);
}

// A short batch takes as much of the receiver's memory as a full one.
static int64_t credit_cost(const struct edge *edge, size_t payload)
{
	const size_t full = (size_t)edge->capacity * edge->subscription->delivered.size;
	return (int64_t)(sizeof(struct batch) + (payload > full ? payload : full));
}

// The acker's messages are not tuples, and a tracked tuple is replayed, so neither counts as lost.
static bool can_be_lost(const struct edge *edge)
{
	return !edge->subscription->tracked && !edge->subscription->system;
}

uint64_t link_restart(struct mesh_link *link, bool drained)
{
	uint64_t lost = 0;
	for (unsigned i = 0; i < link->tx_count; i++) {
		struct link_tx_edge *tx = &link->tx_edges[i];
		lost += !drained && can_be_lost(tx->edge) ? tx->undelivered : 0;
		tx->undelivered = 0;
		tx->credit = 0;
		tx->resend_markers = tx->markers != 0 || tx->owes_gap;
	}
	for (unsigned i = 0; i < link->rx_count; i++) {
		struct link_rx_edge *rx = &link->rx_edges[i];
		rx->credit = 0;
		rx->reported = rx->arrived;
		rx->resumes_from =
			rx->progress.has_rows ? progress_last(&rx->progress) : rx->progress.latest;
	}
	link->out.size = link->in.size = 0;
	link->out_start = link->written = link->receipted = link->payload_end = 0;
	link->received = link->confirmed = 0;
	link->leave_sent = link->leave_acked = link->peer_leaving = link->peer_spares_trees = false;
	link->lost_tuples += lost;
	return lost;
}

static bool take_receipt(struct mesh_link *link, uint64_t received)
{
	if (received < link->receipted || received > link->written)
		return false;
	link->receipted = received;
	// Dropping bytes moves the rest of the buffer, so it waits until that rest is small.
	if (received - link->out_start >= link->out.size / 8 * 7) {
		gale_buffer_drop(&link->out, received - link->out_start);
		link->out_start = received;
	}
	return true;
}

bool link_resume(struct mesh_link *link, uint64_t peer_received)
{
	// An earlier connection may have got further than the last one.
	link->written = link->out_start + link->out.size;
	link->in.size = 0;
	bool possible = take_receipt(link, peer_received);
	link->written = link->receipted;
	return possible;
}

// For the peer, a leaving worker's edges go on with its successor. So it is told neither that they
// end, nor that the rest of time will be missing. Input from other workers waits for the successor,
// but that of the worker's own spouts is cut, and a window there may close before the successor
// starts.
static void hide_ending(const struct mesh_link *link, const struct link_tx_edge *tx,
			struct batch *batch)
{
	struct gap *gap = &batch->gap;
	batch->markers &= ~MARKERS_OF_ENDING;
	if (!(batch->markers & MARKER_GAP) || gap->to != INT64_MAX)
		return;
	if (gap_is_unseen(*gap) && link->cuts_input)
		gap->to = MAX(gale_after(gap->from, 1), progress_end(&tx->progress));
	else if (gap_is_unseen(*gap) || gap->kind == GALE_GAP_LOST)
		batch->markers &= ~MARKER_GAP;
}

static bool send_batch(struct mesh_link *link, struct link_tx_edge *tx, struct batch *batch,
		       int64_t now)
{
	if (link->leaving)
		hide_ending(link, tx, batch);
	progress_see(&tx->progress, tx->edge, batch);
	const size_t before = link->out.size;
	if (!frame_put_batch(&link->out, tx - link->tx_edges, tx->edge->subscription, batch, now))
		return false;
	tx->credit -= credit_cost(tx->edge, link->out.size - before - sizeof(struct frame_header));
	tx->undelivered += batch->count;
	if (batch->count > 0)
		tx->markers &= ~(MARKER_DRAIN | MARKER_FLUSH);
	tx->markers |= batch->markers & (MARKER_WATERMARK | MARKERS_OF_ENDING);
	if (batch->markers & MARKER_STEP)
		tx->markers &= ~MARKER_WATERMARK;
	link->payload_end = link->out_start + link->out.size;
	return true;
}

const char *link_encode(struct mesh_link *link, int64_t now)
{
	if (link->peer_leaving)
		return NULL;
	for (unsigned turn = 0; turn < link->tx_count && link_unwritten(link) < MAX_UNWRITTEN;
	     turn++) {
		struct link_tx_edge *tx = &link->tx_edges[link->next_tx++ % link->tx_count];
		if (tx->resend_markers && tx->credit > 0) {
			struct batch markers_only = { .markers = tx->markers |
								 (tx->owes_gap ? MARKER_GAP : 0),
						      .watermark = tx->progress.watermark,
						      .gap = tx->gap };
			tx->owes_gap = false;
			tx->resend_markers = !send_batch(link, tx, &markers_only, now);
		}
		for (struct batch *batch; tx->credit > 0 && link_unwritten(link) < MAX_UNWRITTEN &&
					  (batch = edge_peek(tx->edge)) != NULL;
		     edge_release(tx->edge))
			if (!send_batch(link, tx, batch, now))
				return "a batch of more than 1 GiB";
	}
	return NULL;
}

static bool put(struct link_rx_edge *rx, struct batch *batch)
{
	const unsigned size = history_size(rx->edge);
	const uint64_t rows = rx->rows_after[rx->batches % size] + batch->count;
	if (!edge_put(rx->edge, batch))
		return false;
	rx->rows_after[++rx->batches % size] = rows;
	return true;
}

// Counts the rows that the task has taken from the ring, and that the peer has not been told of.
static uint64_t unreported_rows(const struct link_rx_edge *rx)
{
	const uint64_t batches = rx->batches - edge_fill(rx->edge);
	const uint64_t taken = rx->rows_after[batches % history_size(rx->edge)];
	return taken > rx->reported ? taken - rx->reported : 0;
}

static void queue(struct link_rx_edge *rx, struct batch *batch)
{
	struct edge *edge = rx->edge;
	rx->ended = batch->markers & MARKER_END;
	if (edge->backlog == NULL && put(rx, batch))
		return;
	*(edge->backlog == NULL ? &edge->backlog : &edge->backlog_last->next) = batch;
	edge->backlog_last = batch;
}

static void follow_gap(const struct mesh_link *link, struct link_rx_edge *rx, struct gap *gap)
{
	// A restarted task has not seen the time before its start, but its predecessor saw a part.
	if (gap->from == INT64_MIN)
		gap->from = rx->resumes_from;
	// The rows of a first stage have their window's start, so only this says how far it came.
	else if (link->peer_leaving)
		rx->progress.latest = MAX(rx->progress.latest, gap->from);
}

static const char *receive_batch(struct mesh_link *link, const struct frame_header *header,
				 const char *payload, int64_t now)
{
	if (header->edge >= link->rx_count)
		return "a batch for an unknown edge";
	struct link_rx_edge *rx = &link->rx_edges[header->edge];
	if (rx->credit <= 0)
		return "a batch without credit";
	rx->credit -= credit_cost(rx->edge, header->size);
	link->receipt_due |= header->markers & MARKER_END;
	if (rx->cut_short && can_be_lost(rx->edge))
		link->lost_tuples += header->count;
	if (rx->ended)
		return NULL; // unless the edge was cut short, a restarted task repeats itself

	struct batch *batch = edge_batch(rx->edge, MIN(header->count, rx->edge->capacity));
	const char *fault = frame_read_batch(header, payload, rx->edge->subscription,
					     rx->edge->capacity, batch, now);

	if ((batch->markers & MARKER_GAP) && gap_is_unseen(batch->gap))
		follow_gap(link, rx, &batch->gap);
	if (batch->markers & MARKER_STEP)
		rx->resumes_from = INT64_MIN;
	progress_see(&rx->progress, rx->edge, batch);
	rx->arrived += batch->count;
	queue(rx, batch); // after a fault the batch is empty
	return fault;
}

static const char *receive_credit(struct mesh_link *link, const struct frame_header *header)
{
	if (header->edge >= link->tx_count)
		return "credit for an unknown edge";
	struct link_tx_edge *tx = &link->tx_edges[header->edge];
	if (header->value < 0 || header->value > LINK_WINDOW - tx->credit ||
	    header->count > tx->undelivered)
		return "credit for what was not sent";
	tx->credit += header->value;
	tx->undelivered -= header->count;
	return NULL;
}

// Receipts are part of the stream, so a new connection repeats those that the last one did not
// deliver. They are older than what the peer's hello has said since, and are ignored.
static const char *receive_receipt(struct mesh_link *link, const struct frame_header *header)
{
	const uint64_t received = header->value;
	if (received < link->receipted || take_receipt(link, received))
		return NULL;
	return "a receipt for what was not sent";
}

static const char *receive_frame(struct mesh_link *link, const struct frame_header *header,
				 const char *payload, int64_t now)
{
	switch (header->kind) {
	case FRAME_BATCH:
		return receive_batch(link, header, payload, now);
	case FRAME_CREDIT:
		return receive_credit(link, header);
	case FRAME_LEAVE:
		link->peer_leaving = true;
		link->peer_spares_trees = header->value == 0;
		frame_put(&link->out, (struct frame_header){ .kind = FRAME_LEAVE_ACK });
		return NULL;
	case FRAME_LEAVE_ACK:
		link->leave_acked = link->receipt_due = true;
		return NULL;
	case FRAME_CHECKPOINT:
		memcpy(&link->team_message, payload, sizeof(link->team_message));
		link->has_team_message = link->receipt_due = true;
		return NULL;
	default:
		return receive_receipt(link, header);
	}
}

const char *link_decode(struct mesh_link *link, int64_t now)
{
	const char *fault = NULL;
	size_t used = 0;
	for (struct frame_header header; fault == NULL && link->in.size - used >= sizeof(header);) {
		fault = frame_read_header(link->in.data + used, &header);
		if (fault != NULL || link->in.size - used - sizeof(header) < header.size)
			break;
		fault = receive_frame(link, &header, link->in.data + used + sizeof(header), now);
		used += sizeof(header) + header.size;
	}
	link->received += used;
	gale_buffer_drop(&link->in, used);
	return fault;
}

void link_send_team_message(struct mesh_link *link, struct team_message message)
{
	frame_put(&link->out,
		  (struct frame_header){ .kind = FRAME_CHECKPOINT, .size = sizeof(message) });
	gale_buffer_add(&link->out, &message, sizeof(message));
	link->payload_end = link->out_start + link->out.size;
}

void link_deliver(struct mesh_link *link)
{
	for (unsigned i = 0; i < link->rx_count; i++) {
		struct link_rx_edge *rx = &link->rx_edges[i];
		for (struct batch *batch; (batch = rx->edge->backlog) != NULL;) {
			struct batch *next = batch->next;
			batch->next = NULL;
			if (!put(rx, batch)) {
				batch->next = next;
				break;
			}
			rx->edge->backlog = next;
		}
	}
}

void link_confirm(struct mesh_link *link, bool all)
{
	if (link->leaving && !link->leave_sent) {
		frame_put(&link->out, (struct frame_header){ .kind = FRAME_LEAVE,
							     .value = link->breaks_trees });
		link->leave_sent = true;
	}
	for (unsigned i = 0; i < link->rx_count; i++) {
		struct link_rx_edge *rx = &link->rx_edges[i];
		const bool open = rx->edge->backlog == NULL && !link->leaving;
		const int64_t credit = open ? LINK_WINDOW - rx->credit : 0;
		const bool due = credit >= LINK_WINDOW / 4;
		const uint64_t rows = due || all ? unreported_rows(rx) : 0;
		if (!due && rows == 0)
			continue;
		frame_put(&link->out, (struct frame_header){ .kind = FRAME_CREDIT,
							     .edge = i,
							     .count = rows,
							     .value = credit });
		rx->credit += credit;
		rx->reported += rows;
	}
	if (all || link->receipt_due || link->received - link->confirmed >= RECEIPT_EVERY) {
		frame_put(&link->out, (struct frame_header){ .kind = FRAME_RECEIPT,
							     .value = (int64_t)link->received });
		link->confirmed = link->received;
		link->receipt_due = false;
	}
}

bool link_has_had_trees(const struct mesh_link *link)
{
	for (const struct link_rx_edge *rx = link->rx_edges; rx < link->rx_edges + link->rx_count;
	     rx++)
		if (rx->edge->consumer->component == rx->edge->consumer->engine->graph->acker ||
		    (rx->edge->subscription->tracked && !rx->edge->subscription->system &&
		     rx->arrived > 0))
			return true;
	return false;
}

bool link_is_flushed(const struct mesh_link *link)
{
	for (unsigned i = 0; i < link->tx_count; i++)
		if (link->tx_edges[i].resend_markers || edge_peek(link->tx_edges[i].edge) != NULL)
			return false;
	return link_is_receipted(link);
}

static void queue_gap(struct link_rx_edge *rx, struct gap gap, uint32_t other_markers)
{
	struct batch *batch = edge_batch(rx->edge, 0);
	batch->markers = other_markers | (rx->edge->subscription->system ? 0 : MARKER_GAP);
	batch->gap = gap;
	queue(rx, batch);
}

// The successor passes the gap on, so it reaches every window that the predecessor fed.
static void owe_gap(struct link_tx_edge *tx, gale_gap_kind kind)
{
	if (!tx->progress.has_rows || tx->edge->subscription->system)
		return;
	if (!tx->owes_gap || kind == GALE_GAP_LOST)
		tx->gap = (struct gap){ kind, INT64_MIN, progress_end(&tx->progress) };
	tx->owes_gap = tx->resend_markers = true;
}

void link_mark_lost(struct mesh_link *link)
{
	for (unsigned i = 0; i < link->tx_count; i++)
		if (can_be_lost(link->tx_edges[i].edge))
			owe_gap(&link->tx_edges[i], GALE_GAP_LOST);
	for (struct link_rx_edge *rx = link->rx_edges; rx < link->rx_edges + link->rx_count; rx++)
		if (can_be_lost(rx->edge) && !rx->ended)
			queue_gap(rx,
				  (struct gap){ GALE_GAP_LOST, rx->progress.watermark.ns,
						progress_end(&rx->progress) },
				  0);
}

void link_mark_cut(struct mesh_link *link)
{
	for (unsigned i = 0; i < link->tx_count; i++)
		owe_gap(&link->tx_edges[i], GALE_GAP_UNSEEN);
}

void link_mark_away(struct mesh_link *link, int64_t from, int64_t to)
{
	for (struct link_rx_edge *rx = link->rx_edges; rx < link->rx_edges + link->rx_count; rx++)
		if (rx->progress.time_offset < 0 && !rx->edge->subscription->system && !rx->ended &&
		    rx->edge->backlog == NULL)
			queue_gap(rx, (struct gap){ GALE_GAP_UNSEEN, from, to }, 0);
}

bool link_end_rx_edges(struct mesh_link *link, bool peer_absent)
{
	bool cut_short = false;
	for (unsigned i = 0; i < link->rx_count; i++) {
		struct link_rx_edge *rx = &link->rx_edges[i];
		if (rx->ended)
			continue;
		struct gap gap = { GALE_GAP_UNSEEN, progress_last(&rx->progress), INT64_MAX };
		if (peer_absent && can_be_lost(rx->edge))
			gap = (struct gap){ GALE_GAP_LOST, rx->progress.watermark.ns, INT64_MAX };
		queue_gap(rx, gap, MARKER_END);
		cut_short = rx->cut_short = true;
	}
	return cut_short;
}

void link_discard(struct mesh_link *link)
{
	for (unsigned i = 0; i < link->tx_count; i++) {
		struct link_tx_edge *tx = &link->tx_edges[i];
		tx->resend_markers = false;
		for (struct batch *batch; (batch = edge_peek(tx->edge)) != NULL;
		     edge_release(tx->edge))
			link->lost_tuples += can_be_lost(tx->edge) ? batch->count : 0;
	}
}
