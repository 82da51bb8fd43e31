// SPDX-License-Identifier: BSD-3-Clause
// filter: passes on the rows for which a condition holds.
#include <gale/expr.h>

#include "rows.h"

enum { PASSED, REJECTED };

struct filter_options {
	const char *where;
};

struct filter {
	gale_expr *where;
	size_t row_size;
	bool wants_rejected;
};

static bool declare(gale_node *node, void *values)
{
	const struct filter_options *options = values;
	gale_declare_passthrough(node, "default");
	gale_declare_passthrough(node, "rejected");
	return gale_expr_declare(node, "where", options->where, GALE_EXPR_CONDITION, NULL);
}

static bool prepare(gale_task *task)
{
	const struct filter_options *options = gale_options(task);
	struct filter *filter = gale_state(task);
	filter->row_size = gale_input(task)->size;
	filter->wants_rejected = gale_subscribed(task, REJECTED);
	filter->where = gale_expr_prepare(task, options->where, GALE_EXPR_CONDITION);
	return filter->where != NULL;
}

static void cleanup(gale_task *task)
{
	struct filter *filter = gale_state(task);
	gale_expr_free(filter->where);
}

// A whole batch in the output's own layout is copied at once, as far as there is room. Returns how
// many rows that was.
static unsigned pass_all(gale_out *out, const void *rows, unsigned count)
{
	unsigned room;
	void *made = gale_out_rows(out, &room);
	count = room < count ? room : count;
	memcpy(made, rows, (size_t)count * out->row_size);
	gale_anchor *anchors = out->anchors + out->count;
	for (unsigned i = 0; i < count; i++)
		anchors[i] = i;
	out->count += count;
	return count;
}

// The rows are chosen first, so that no branch depends on the data.
static void pass(gale_task *task, unsigned stream, const void *rows, const bool *holds,
		 unsigned count)
{
	size_t size = ((const struct filter *)gale_state(task))->row_size;
	gale_out out = gale_out_begin(task, stream);
	const bool all = out.row_size == size && !memchr(holds, stream != PASSED, count);
	uint16_t chosen[GALE_BATCH_MAX];
	unsigned chosen_count = 0;
	for (unsigned i = all ? pass_all(&out, rows, count) : 0; i < count; i++) {
		chosen[chosen_count] = (uint16_t)i;
		chosen_count += holds[i] == (stream == PASSED);
	}
	for (unsigned done = 0, passed; done < chosen_count; done += passed)
		pass_rows(&out, rows, size, chosen + done, chosen_count - done, &passed);
	gale_out_end(&out);
}

static unsigned execute(gale_task *task, const void *rows, unsigned count)
{
	const struct filter *filter = gale_state(task);
	const bool *holds = gale_expr_test(filter->where, rows, count);
	if (gale_expr_over_budget(filter->where))
		return 0;
	pass(task, PASSED, rows, holds, count);
	if (filter->wants_rejected)
		pass(task, REJECTED, rows, holds, count);
	return count;
}

static const gale_option option_table[] = {
	GALE_OPTION(struct filter_options, where, TEXT,
		    "the condition, such as: dport in [80, 443]", .required = true),
};

GALE_BOLT(filter,
	  .help = "Passes on the rows for which a condition holds; the others go on the stream "
		  "\"rejected\".",
	  .traits = GALE_REPLICATED | GALE_UNORDERED | GALE_PADDED | GALE_LEAVES_VIEWS,
	  .options = GALE_OPTIONS(struct filter_options, option_table),
	  .state_size = sizeof(struct filter), .declare = declare, .prepare = prepare,
	  .cleanup = cleanup, .execute = execute);
GALE_EXPORT(filter_bolt)
