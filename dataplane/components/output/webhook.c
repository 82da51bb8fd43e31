// SPDX-License-Identifier: BSD-3-Clause
// webhook: posts each row as a JSON object.
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include <gale/value.h>

#include "columns.h"
#include "outbox.h"
#include "webhook.h"

struct state {
	struct outbox outbox;
	struct courier courier;
	gale_json_writer *json;
};

static bool is_header(const char *name, const char *value)
{
	for (const char *at = name; *at; at++)
		if (*at <= ' ' || *at > '~' || strchr("\"(),/:;<=>?@[\\]{}", *at))
			return false;
	return *name && !strpbrk(value, "\r\n");
}

static bool declare(gale_node *node, void *untyped)
{
	struct webhook_options *options = untyped;
	const char *fault = gale_parse_url(options->url, &options->parsed);
	if (fault)
		return gale_refuse(node, "url", "bad URL: %s", fault);
	for (size_t i = 0; i < options->headers.count; i++)
		if (!is_header(options->headers.keys[i], options->headers.items[i]))
			return gale_refuse(node, "headers",
					   "header %zu needs a plain name and a value of one line",
					   i + 1);
	if (gale_offered_order(node))
		gale_declare_traits(node, GALE_UNORDERED);
	return columns_use(node, "fields", options->fields);
}

static bool prepare(gale_task *task)
{
	struct state *state = gale_state(task);
	const struct webhook_options *options = gale_options(task);
	if (options->ca_file && access(options->ca_file, R_OK))
		return gale_abort(task, "cannot read %s: %s", options->ca_file, strerror(errno));
	gale_schema columns = columns_of(task, options->fields);
	state->json = gale_json_writer_new(&columns);
	free((void *)columns.fields);
	state->courier = (struct courier){
		.options = options,
		.posted = gale_counter_new(task, "posted"),
		.retried = gale_counter_new(task, "retried"),
		.undelivered = gale_counter_new(task, "undelivered"),
		.live = gale_is_live(task),
		.tracked = gale_is_tracked(task),
	};
	return outbox_start(&state->outbox, task, (unsigned)options->queue, courier_run,
			    &state->courier);
}

static void cleanup(gale_task *task)
{
	struct state *state = gale_state(task);
	outbox_stop(&state->outbox);
	free(state->json);
}

static unsigned execute(gale_task *task, const void *rows, unsigned count)
{
	struct state *state = gale_state(task);
	size_t row_size = gale_input(task)->size;
	unsigned i = 0;
	for (; i < count && !outbox_full(&state->outbox); i++) {
		struct parcel *parcel = outbox_parcel(&state->outbox);
		gale_json_write(state->json, &parcel->data, (const char *)rows + i * row_size, 1);
		holds_add_rows(&parcel->holds, task, i, 1);
		outbox_post(&state->outbox);
	}
	return i;
}

#define OPTION(...) GALE_OPTION(struct webhook_options, __VA_ARGS__)

static const gale_option options[] = {
	OPTION(url, TEXT, "where to post, by http or https", .required = true, .secret = true),
	OPTION(headers, MAP, "further request headers", .secret = true),
	OPTION(fields, LIST, "the fields to send; all unless given"),
	OPTION(retries, INTEGER, "further attempts, after waits that double from 250ms to 1m",
	       .fallback = "8", .max = 1000000),
	OPTION(timeout, DURATION, "for one attempt", .fallback = "10s", .min = GALE_MILLISECOND,
	       .max = 3600 * GALE_SECOND),
	OPTION(ca_file, TEXT, "the authorities to trust instead of the system's", .resource = true),
	OPTION(queue, INTEGER, "rows that may wait before the source is slowed", .fallback = "4096",
	       .min = 1, .max = 1 << 20),
};

GALE_BOLT(webhook, .help = "Posts each row as a JSON object, with retries", .traits = GALE_EXTERNAL,
	  .options = GALE_OPTIONS(struct webhook_options, options),
	  .state_size = sizeof(struct state), .declare = declare, .prepare = prepare,
	  .cleanup = cleanup, .execute = execute, .resume = outbox_task_resume,
	  .flush = outbox_task_flush);
GALE_EXPORT(webhook_bolt)
