// SPDX-License-Identifier: BSD-3-Clause
// The drpc_return bolt: answers each row's request. The first answer to a request counts.
#include <gale/value.h>

#include "drpc.h"

struct drpc_return_options {
	const char *field;
};

struct drpc_return_task {
	const gale_field *request, *result;
	gale_buffer text;
};

static unsigned execute(gale_task *task, const void *rows, unsigned count)
{
	struct drpc_return_task *state = gale_state(task);
	if (!mailbox_is_open()) {
		gale_abort(task, "there is no drpc spout in this worker");
		return count;
	}
	const gale_field *result = state->result;
	size_t row_size = gale_input(task)->size;
	struct drpc_answer *answers = NULL;
	for (unsigned i = 0; i < count; i++) {
		const char *row = (const char *)rows + i * row_size;
		state->text.size = 0;
		gale_format_text(&state->text,
				 result->kind == GALE_BYTES ? GALE_TEXT : result->kind,
				 gale_field_in(row, result));
		answers = answer_add(answers, *(const uint64_t *)gale_field_in(row, state->request),
				     OUTCOME_RESULT,
				     (gale_text){ state->text.data, state->text.size });
	}
	mailbox_post(answers);
	return count;
}

bool drpc_use_request(gale_node *node)
{
	if (!gale_use(node, NULL, "request"))
		return false;
	for (unsigned i = 0; i < gale_offered_inputs(node); i++) {
		const gale_field *field = gale_schema_find(gale_offered(node, i), "request");
		if (!field || (field->kind != GALE_U64 && field->kind != GALE_I64))
			return gale_refuse(node, NULL,
					   "each input needs the field request, as u64");
	}
	return true;
}

static bool declare(gale_node *node, void *declared)
{
	const struct drpc_return_options *options = declared;
	gale_declare_group(node, "drpc");
	return drpc_use_request(node) && gale_use(node, "field", options->field);
}

static bool prepare(gale_task *task)
{
	const struct drpc_return_options *options = gale_options(task);
	struct drpc_return_task *state = gale_state(task);
	state->request = gale_schema_find(gale_input(task), "request");
	state->result = gale_schema_find(gale_input(task), options->field);
	return true;
}

static void cleanup(gale_task *task)
{
	struct drpc_return_task *state = gale_state(task);
	gale_buffer_free(&state->text);
}

static const gale_option option_table[] = {
	GALE_OPTION(struct drpc_return_options, field, TEXT, "the field to answer with",
		    .fallback = "result"),
};

GALE_BOLT(drpc_return, .help = "sends the result of a DRPC request to its caller",
	  .traits = GALE_EXTERNAL | GALE_REPLICATED | GALE_UNORDERED,
	  .options = GALE_OPTIONS(struct drpc_return_options, option_table),
	  .state_size = sizeof(struct drpc_return_task), .declare = declare, .prepare = prepare,
	  .cleanup = cleanup, .execute = execute);
GALE_EXPORT(drpc_return_bolt)
