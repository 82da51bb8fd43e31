// SPDX-License-Identifier: BSD-3-Clause
// webhook: posts each row as a JSON object, one request at a time.
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include <gale/columns.h>
#include <gale/duration.h>
#include <gale/http_client.h>
#include <gale/memory.h>
#include <gale/sink.h>
#include <gale/state.h>
#include <gale/value.h>

#include "webhook_body.h"
#include "webhook_key.h"

#define FIRST_BACKOFF (250 * GALE_MILLISECOND)
#define MAX_BACKOFF (60 * GALE_SECOND)
enum { LOGGED_BYTES = 1024 };

struct webhook_options {
	const char *url, *ca_file, *body;
	int markup;
	gale_list headers, fields, key;
	int64_t retries, timeout, queue;

	gale_url parsed;
	struct webhook_body parsed_body;
};

struct webhook {
	gale_sink *sink;
	gale_json_writer *json, *key_json; // the second may be NULL
	gale_template **templates; // of the body, or NULL

	// The rest belongs to the I/O thread.
	const struct webhook_options *options;
	gale_counter *posted, *retried;
	bool live;
	gale_http_client *client;
	struct webhook_keys keys;
	gale_http_response response;

	// These let a run on files come to an end although the server is gone.
	bool server_down; // the last row used up its retries
	int64_t skip_until; // the server is down and silent, so rows get no attempt before then
};

static gale_http_response post(struct webhook *hook, gale_io *io, gale_text body)
{
	const char *const names[] = { "Content-Type", "Idempotency-Key" };
	const char *const values[] = { "application/json", hook->keys.text };
	const gale_http_request request = {
		.headers = { { values, names, GALE_COUNT(names) }, hook->options->headers },
		.body = body,
		.timeout = hook->options->timeout,
	};
	return gale_http_post(hook->client, io, &request);
}

static gale_text take_line(const char **at, const char *end)
{
	const char *start = *at;
	*at = start < end ? (const char *)rawmemchr(start, '\n') + 1 : end;
	return (gale_text){ start, *at - start };
}

// A batch has up to three lines: the body, the fields of `key`, and the row if the body is made
// from a template. Messages show that row, since the template may hold a secret.
static gale_write_result deliver(gale_io *io, gale_sink_batch *row, void *argument)
{
	struct webhook *hook = argument;
	const char *at = row->data.data, *end = at + row->data.size;
	const gale_text body = take_line(&at, end), key = take_line(&at, end);
	const gale_text logged = at < end ? take_line(&at, end) : body;
	if (!row->retries && !webhook_keys_next(&hook->keys, io, key.size > 1 ? key : body))
		return GALE_WRITE_FAILED;
	const bool skipped = gale_clock() < hook->skip_until;
	if (!skipped) // otherwise the last response stands
		hook->response = post(hook, io, body);
	const int status = hook->response.status;
	if (status / 100 == 2) {
		hook->server_down = false;
		webhook_keys_delivered(&hook->keys, io);
		gale_count(hook->posted, 1);
		return GALE_WRITE_DONE;
	}
	if (gale_io_stopping(io))
		return GALE_WRITE_FAILED;

	char refusal[64];
	snprintf(refusal, sizeof refusal, "HTTP status %d%s", status,
		 status / 100 == 3 ? " (redirects are not followed)" : "");
	const char *cause = status ? refusal : hook->response.error ?: "no response in time";
	// The URL's path is often a secret, so messages name only the host.
	const char *host = hook->options->parsed.address.text;
	gale_task *task = gale_io_task(io);
	const bool temporary = gale_http_is_temporary(status);
	if (temporary && !hook->server_down && row->retries < hook->options->retries) {
		gale_warn(task, "%s: %s; trying again", host, cause);
		gale_count(hook->retried, 1);
		row->retry_after = MIN(hook->response.retry_after, MAX_BACKOFF);
		return GALE_WRITE_RETRY;
	}
	// The row goes to the log, since that is now the only trace of it.
	gale_warn(task, "%s: %s; gave up on %.*s", host, cause,
		  (int)MIN(logged.size - 1, LOGGED_BYTES), logged.data);
	if (!gale_sink_is_tracked(row)) // any other row is replayed
		gale_fault(task, "rows were not delivered to %s: %s", host, cause);
	if (hook->server_down && !skipped && !gale_sink_is_tracked(row) && !status &&
	    !hook->response.error)
		hook->skip_until = gale_clock() + hook->options->timeout;
	hook->server_down = temporary && !hook->live;
	return GALE_WRITE_FAILED;
}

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
	if (options->body && options->fields.count)
		return gale_refuse(node, "fields", "give fields or a body, not both");
	if (!options->body && gale_option_given(node, "markup"))
		return gale_refuse(node, "markup", "markup needs a body");
	return (options->body ? webhook_body_declare(node, options->body, options->markup,
						     &options->parsed_body)
			      : gale_use_columns(node, "fields", options->fields)) &&
	       gale_use_only_columns(node, "key", options->key);
}

static gale_json_writer *json_of(const gale_task *task, gale_list fields)
{
	gale_schema columns = gale_columns(task, fields);
	gale_json_writer *json = gale_json_writer_new(&columns);
	free((void *)columns.fields);
	return json;
}

static bool prepare(gale_task *task)
{
	struct webhook *hook = gale_state(task);
	const struct webhook_options *options = gale_options(task);
	if (options->ca_file && access(options->ca_file, R_OK))
		return gale_abort(task, "cannot read %s: %s", options->ca_file, strerror(errno));
	*hook = (struct webhook){
		.json = json_of(task, options->fields),
		.key_json = options->key.count ? json_of(task, options->key) : NULL,
		.options = options,
		.posted = gale_counter_new(task, "posted"),
		.retried = gale_counter_new(task, "retried"),
		.live = gale_is_live(task),
		.client = gale_http_client_new(&options->parsed, options->ca_file),
	};
	webhook_keys_init(&hook->keys, task, options->key.count > 0);
	if (!hook->client)
		return gale_abort(task, "cannot make an event loop: %s", strerror(errno));
	if (options->body) {
		hook->templates = gale_alloc(options->parsed_body.count, sizeof(gale_template *));
		if (!webhook_body_prepare(task, &options->parsed_body, hook->templates))
			return false;
	}
	const gale_sink_settings settings = {
		.write = deliver,
		.argument = hook,
		.batch_rows = 1,
		.queue = (unsigned)options->queue,
		.first_backoff = FIRST_BACKOFF,
		.max_backoff = MAX_BACKOFF,
		.remote = true,
	};
	hook->sink = gale_sink_open(task, settings);
	if (!hook->sink)
		return false;
	gale_sink_keep(hook->sink);
	if (gale_sink_input_replays(hook->sink))
		webhook_keys_keep(&hook->keys);
	gale_hook_state(task, (gale_state_hooks){ .settle = gale_sink_settle,
						  .fixed = "it posts its rows in order" });
	return true;
}

static void cleanup(gale_task *task)
{
	struct webhook *hook = gale_state(task);
	gale_sink_close(hook->sink);
	for (size_t i = 0; hook->templates && i < hook->options->parsed_body.count; i++)
		gale_template_free(hook->templates[i]);
	free(hook->templates);
	free(hook->json);
	free(hook->key_json);
	webhook_keys_free(&hook->keys);
	gale_http_client_free(hook->client);
}

static bool write_batch(const struct webhook *hook, const void *row, gale_buffer *batch)
{
	if (!hook->templates)
		gale_json_write(hook->json, batch, row, 1);
	else if (!webhook_body_write(&hook->options->parsed_body, hook->templates, row, batch))
		return false;
	if (hook->key_json)
		gale_json_write(hook->key_json, batch, row, 1);
	else
		gale_buffer_add_char(batch, '\n');
	if (hook->templates)
		gale_json_write(hook->json, batch, row, 1);
	return true;
}

static unsigned execute(gale_task *task, const void *rows, unsigned count)
{
	struct webhook *hook = gale_state(task);
	const char *row = rows;
	unsigned i = 0;
	for (; i < count && !gale_sink_full(hook->sink); i++, row += gale_input(task)->size) {
		gale_buffer *batch = gale_sink_buffer(hook->sink);
		if (!write_batch(hook, row, batch)) {
			batch->size = 0;
			break;
		}
		gale_sink_commit(hook->sink, i, 1);
	}
	return i;
}

#define OPTION(...) GALE_OPTION(struct webhook_options, __VA_ARGS__)

static const gale_option options[] = {
	OPTION(url, TEXT, "where to post, by http or https", .required = true, .secret = true),
	OPTION(headers, MAP, "further request headers", .secret = true),
	OPTION(fields, LIST, "the fields to send; all unless given"),
	OPTION(body, JSON,
	       "what to send instead: a map of any depth, with {expressions} in its texts",
	       .secret = true),
	OPTION(markup, CHOICE,
	       "whose markup to escape in the body's values; auto is slack if the body has text, "
	       "blocks or attachments",
	       .choices = GALE_CHOICES("auto", "slack", "none"), .fallback = "auto"),
	OPTION(key, LIST, "the fields that identify a row, for its Idempotency-Key"),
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
	  .state_size = sizeof(struct webhook), .declare = declare, .prepare = prepare,
	  .cleanup = cleanup, .execute = execute, GALE_SINK_CALLBACKS);
GALE_EXPORT(webhook_bolt)
