// SPDX-License-Identifier: BSD-3-Clause
// Makes event time and marks follow rows through a bolt that does not pass them on itself.
//
// Each row that is delivered to such a bolt has a struct row_context after it. The bolt gets copies
// of the rows without, and what it emits is copied again to add the context of each row's anchor.
// The graph asks for this only where something downstream reads one of those fields.
#pragma once

#include "dataplane/runtime/stream.h"

struct carry {
	char *inputs; // the rows of the current execute, as the bolt sees them
	const char *contexts; // that of the first of those rows, as it was delivered
	size_t stride;
	struct row_context latest; // for rows that have no anchor
	struct row_context *of_holds; // by anchor, from GALE_BATCH_MAX
	// An unanchored row could come from any row of the batch. So the bolt gets one row at a
	// time until it has shown that it anchors what it emits, and for good once it does not.
	bool row_by_row, emits_unanchored;
};

struct carry *carry_new(const gale_task *task); // NULL if its input rows have no context
void carry_free(struct carry *carry);

// Returns the rows to give to execute.
const char *carry_begin(gale_task *task, const struct subscription *input, const char *rows,
			unsigned count);

const struct row_context *carry_context(const gale_task *task, gale_anchor anchor);

// Copies the rows that were emitted on a stream to its sent_rows, each with its context.
void carry_add_contexts(struct gale_stream *stream, unsigned count);
