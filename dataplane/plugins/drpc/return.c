// SPDX-License-Identifier: BSD-3-Clause
// The drpc_return bolt: answers each row's request. The first answer to a request counts.
#include <gale/value.h>

#include "mailbox.h"
#include "request_field.h"

struct options {
	const char *field;
};

struct returner {
	const gale_field *request, *result;
	gale_buffer text;
};

static unsigned execute(gale_task *task, const void *rows, unsigned count)
{
	struct returner *returner = gale_state(task);
	if (!mailbox_is_open()) {
		gale_abort(task, "there is no drpc spout in this worker");
		return count;
	}
	const gale_field *result = returner->result;
	size_t row_size = gale_input(task)->size;
	struct answer *answers = NULL;
	for (unsigned i = 0; i < count; i++) {
		const char *row = (const char *)rows + i * row_size;
		returner->text.size = 0;
		gale_format_text(&returner->text,
				 result->kind == GALE_BYTES ? GALE_TEXT : result->kind,
				 gale_field_in(row, result));
		answers = answer_add(
			answers, *(const uint64_t *)gale_field_in(row, returner->request),
			OUTCOME_RESULT, (gale_text){ returner->text.data, returner->text.size });
	}
	mailbox_post(answers);
	return count;
}

static bool declare(gale_node *node, void *declared)
{
	const struct options *options = declared;
	gale_declare_group(node, "drpc");
	return use_request_field(node) && gale_use(node, "field", options->field);
}

static bool prepare(gale_task *task)
{
	const struct options *options = gale_options(task);
	struct returner *returner = gale_state(task);
	returner->request = gale_schema_find(gale_input(task), "request");
	returner->result = gale_schema_find(gale_input(task), options->field);
	return true;
}

static void cleanup(gale_task *task)
{
	struct returner *returner = gale_state(task);
	gale_buffer_free(&returner->text);
}

static const gale_option option_table[] = {
	GALE_OPTION(struct options, field, TEXT, "the field to answer with", .fallback = "result"),
};

GALE_BOLT(drpc_return, .help = "sends the result of a DRPC request to its caller",
	  .traits = GALE_EXTERNAL | GALE_REPLICATED | GALE_UNORDERED,
	  .options = GALE_OPTIONS(struct options, option_table),
	  .state_size = sizeof(struct returner), .declare = declare, .prepare = prepare,
	  .cleanup = cleanup, .execute = execute);
GALE_EXPORT(drpc_return_bolt)
