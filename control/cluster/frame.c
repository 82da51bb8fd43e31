// SPDX-License-Identifier: BSD-3-Clause
// Writes batches as frames, and checks frames before they become batches.
#include "control/cluster/frame.h"

#include "dataplane/runtime/pack.h"

#define MAX_AGE (3600 * GALE_SECOND)

void frame_put(gale_buffer *stream, struct frame_header header)
{
	header.version = FRAME_VERSION;
	gale_buffer_add(stream, &header, sizeof(header));
}

ptrdiff_t frame_context_offset(const struct subscription *subscription)
{
	const size_t size = subscription->delivered.size;
	if (subscription->system || size < subscription->visible.size + sizeof(struct row_context))
		return -1;
	return (ptrdiff_t)(size - sizeof(struct row_context));
}

static size_t gap_size(unsigned markers)
{
	return markers & MARKER_GAP ? sizeof(struct frame_gap) : 0;
}

static size_t rows_size(const struct subscription *subscription, unsigned count)
{
	return (size_t)count * subscription->delivered.size;
}

static size_t tokens_size(const struct subscription *subscription, unsigned count)
{
	return subscription->tracked ? count * sizeof(struct token) : 0;
}

bool frame_put_batch(gale_buffer *stream, uint32_t edge, const struct subscription *subscription,
		     const struct batch *batch, int64_t now)
{
	const size_t rows = rows_size(subscription, batch->count);
	const size_t tokens = tokens_size(subscription, batch->count);
	const size_t gap = gap_size(batch->markers);
	const size_t size =
		gap + rows + tokens +
		pack_views_size(packed_layout_of(subscription), batch->rows, batch->count);
	if (size > FRAME_MAX_PAYLOAD)
		return false;
	frame_put(stream, (struct frame_header){
				  .kind = FRAME_BATCH,
				  .markers = batch->markers,
				  .edge = edge,
				  .count = batch->count,
				  .size = size,
				  .value = batch->watermark.ns,
				  .age = batch->origin != 0 ? now - batch->origin : 0,
			  });
	char *payload = gale_buffer_room(stream, size);
	if (gap > 0)
		payload = mempcpy(
			payload,
			&(struct frame_gap){ batch->gap.kind, batch->gap.from, batch->gap.to },
			gap);
	memcpy(payload, batch->rows, rows);
	if (tokens > 0)
		memcpy(payload + rows, batch->tokens, tokens);
	pack_views(packed_layout_of(subscription), batch->rows, batch->count, payload,
		   payload + rows + tokens);
	stream->size += size;
	return true;
}

const char *frame_read_header(const void *bytes, struct frame_header *header)
{
	memcpy(header, bytes, sizeof(*header));
	if (header->version != FRAME_VERSION)
		return "a frame of another version";
	if (header->kind < FRAME_BATCH || header->kind > FRAME_CHECKPOINT)
		return "a frame of an unknown kind";
	const size_t fixed = header->kind == FRAME_CHECKPOINT ? sizeof(struct team_message) : 0;
	if (header->size > (header->kind == FRAME_BATCH ? FRAME_MAX_PAYLOAD : fixed))
		return "a frame that is too large";
	if (header->size < fixed)
		return "a frame that is cut short";
	if (header->markers &
	    ~(MARKER_GAP | MARKER_WATERMARK | MARKER_STEP | MARKERS_OF_ENDING | MARKER_BARRIER))
		return "an unknown marker";
	return NULL;
}

static const char *read_views(const struct subscription *subscription, struct batch *batch,
			      unsigned count, const char *bytes, size_t size)
{
	if (subscription->view_count > 0)
		bytes = memcpy(arena_bytes(&batch->views, size), bytes, size);
	return unpack_views(packed_layout_of(subscription), batch->rows, count, bytes, size);
}

// C has no meaning for a bool that is neither 0 nor 1.
static void normalise_bools(const struct subscription *subscription, struct batch *batch,
			    unsigned count)
{
	const gale_schema *schema = &subscription->delivered;
	for (uint32_t i = 0; i < schema->count; i++) {
		const gale_field *field = &schema->fields[i];
		for (size_t row = 0; field->kind == GALE_BOOL && !field->unused && row < count;
		     row++)
			batch->rows[row * schema->size + field->offset] &= 1;
	}
	const ptrdiff_t context = frame_context_offset(subscription);
	for (size_t row = 0; context >= 0 && row < count; row++) {
		char *marks = batch->rows + row * schema->size + context +
			      offsetof(struct row_context, marks);
		for (size_t i = 0; i < sizeof((struct row_context){ 0 }.marks); i++)
			marks[i] &= 1;
	}
}

static const char *read_gap(const char *payload, struct gap *gap)
{
	struct frame_gap sent;
	memcpy(&sent, payload, sizeof(sent));
	if (sent.kind > GALE_GAP_PARTLY_UNSEEN)
		return "a gap of an unknown kind";
	*gap = (struct gap){ (gale_gap_kind)sent.kind, sent.from, sent.to };
	return NULL;
}

const char *frame_read_batch(const struct frame_header *header, const char *payload,
			     const struct subscription *subscription, unsigned capacity,
			     struct batch *batch, int64_t now)
{
	if (header->count > capacity)
		return "a batch with too many rows";
	const size_t rows = rows_size(subscription, header->count);
	const size_t tokens = tokens_size(subscription, header->count);
	const size_t gap = gap_size(header->markers);
	if (header->size < gap + rows + tokens)
		return "a batch that is cut short";
	const char *fault = gap > 0 ? read_gap(payload, &batch->gap) : NULL;
	if (fault != NULL)
		return fault;
	payload += gap;
	memcpy(batch->rows, payload, rows);
	if (tokens > 0)
		memcpy(batch->tokens, payload + rows, tokens);
	fault = read_views(subscription, batch, header->count, payload + rows + tokens,
			   header->size - gap - rows - tokens);
	if (fault != NULL)
		return fault;
	normalise_bools(subscription, batch, header->count);
	batch->count = header->count;
	batch->markers = header->markers;
	batch->watermark.ns = header->value;
	batch->queued_at = now;
	batch->origin = header->age > 0 && header->age < MAX_AGE ? now - header->age : now;
	return NULL;
}
