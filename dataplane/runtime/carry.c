// SPDX-License-Identifier: BSD-3-Clause
// Takes the contexts off a bolt's input rows, and puts them on its output.
#include "dataplane/runtime/carry.h"

#include <sys/param.h>

#include "dataplane/runtime/engine.h"
#include "dataplane/runtime/gather.h"
#include "dataplane/runtime/trees/trees.h"

struct carry *carry_new(const gale_task *task)
{
	const struct component *component = task->component;
	if (!component->carries && !component->merges)
		return NULL;
	size_t size = 0;
	for (unsigned i = 0; i < component->input_count; i++) {
		const struct subscription *input = component->inputs[i];
		size = MAX(size, (size_t)GALE_BATCH_MAX * input->visible.size);
	}
	struct carry *carry = gale_alloc(1, sizeof *carry);
	carry->inputs = alloc_lines(size + GALE_VIEW_PADDING);
	carry->row_by_row = component->carries;
	return carry;
}

void carry_free(struct carry *carry)
{
	if (!carry)
		return;
	free(carry->inputs);
	free(carry->of_holds);
	free(carry);
}

const char *carry_begin(gale_task *task, const struct subscription *input, const char *rows,
			unsigned count)
{
	struct carry *carry = task->carry;
	carry->stride = input->delivered.size;
	carry->contexts = rows + carry->stride - sizeof(struct row_context);
	carry->latest = *carry_context(task, count - 1);
	if (count == 1)
		return rows;
	gather_span(&(struct selection){ rows, .count = count }, carry->stride, carry->inputs,
		    input->visible.size, input->visible.size);
	return carry->inputs;
}

const struct row_context *carry_context(const gale_task *task, gale_anchor anchor)
{
	const struct carry *carry = task->carry;
	if (anchor < task->current_rows)
		return (const struct row_context *)(carry->contexts + anchor * carry->stride);
	if (anchor - GALE_BATCH_MAX < task->trees->anchor_count)
		return &carry->of_holds[anchor - GALE_BATCH_MAX];
	return &carry->latest;
}

void carry_add_contexts(struct gale_stream *stream, unsigned count)
{
	const gale_task *task = stream->task;
	struct carry *carry = task->carry;
	const size_t written = stream->output->written.size, sent = stream->output->schema.size;
	gather_span(&(struct selection){ stream->cursor.rows, .count = count }, written,
		    stream->sent_rows, sent, written);
	for (unsigned i = 0; i < count; i++) {
		const gale_anchor anchor = stream->cursor.anchors[i];
		((struct row_context *)(stream->sent_rows + (i + 1) * sent))[-1] =
			*carry_context(task, anchor);
		carry->emits_unanchored |= anchor == GALE_UNANCHORED && task->current_rows;
	}
	carry->row_by_row = carry->emits_unanchored;
}
