// SPDX-License-Identifier: BSD-3-Clause
// clickhouse: inserts rows into a table. The lcore only packs them (batch.h); the I/O thread turns
// each batch into the table's types and sends it.
#include <errno.h>
#include <semaphore.h>
#include <sys/param.h>
#include <unistd.h>

#include <gale/columns.h>
#include <gale/duration.h>
#include <gale/gale.h>
#include <gale/sink.h>
#include <gale/state.h>
#include <gale/value.h>

#include "server.h"

#define FIRST_BACKOFF (250 * GALE_MILLISECOND)
#define MAX_BACKOFF (10 * GALE_SECOND)
// A server that is silent must not keep the other branches from starting.
#define START_TIMEOUT (3 * GALE_SECOND)
enum { QUEUED_BATCHES = 2, SHOWN_BYTES = 100 };

struct clickhouse_options {
	const char *url, *table, *user, *password, *ca_file;
	gale_list fields;
	bool create;
	int64_t batch, delay, timeout, patience;

	gale_url parsed;
	struct table_name name;
};

struct clickhouse_sink {
	gale_sink *sink;
	gale_schema columns;
	struct batch_token token; // of the last batch
	sem_t checked; // the thread has looked at the table, and has set `start`
	enum clickhouse_outcome start;

	// The rest belongs to the I/O thread.
	const struct clickhouse_options *options;
	struct clickhouse_server server;
	struct batch_view view;
	struct clickhouse_plan plan;
	gale_counter *inserted, *inserts, *retried;
	bool warned_of_mark;
};

static void check_table(gale_io *io, void *argument)
{
	struct clickhouse_sink *state = argument;
	GALE_AUTO_BUFFER gale_buffer empty = { 0 };
	batch_begin(&empty, &state->columns, state->token);
	batch_open(&empty, &state->view);
	state->server.timeout = MIN(state->options->timeout, START_TIMEOUT);
	state->start = server_plan(&state->server, io, &state->view, &state->plan);
	state->server.timeout = state->options->timeout;
	sem_post(&state->checked);
}

static void report_misfits(struct clickhouse_sink *state, gale_task *task,
			   const struct row_binary_result *result)
{
	GALE_AUTO_BUFFER gale_buffer value = { 0 }, shown = { 0 };
	row_binary_show(&value, &state->plan.conversions[result->misfit], result->misfit_value);
	gale_format_printable(&shown, value.data, MIN(value.size, (size_t)SHOWN_BYTES));
	const char *column = state->view.fields[result->misfit].name;
	gale_warn(task, "left out %u row%s: column \"%s\" cannot hold %s", result->left_out,
		  result->left_out == 1 ? "" : "s", column, gale_buffer_string(&shown));
	gale_fault(task, "rows were left out, since column \"%s\" cannot hold %s", column,
		   shown.data);
}

static void report_refusals(struct clickhouse_sink *state, gale_task *task)
{
	const unsigned count = state->server.refused.count;
	const char *trouble = gale_buffer_string(&state->server.trouble);
	gale_warn(task, "left out %u row%s: %s", count, count == 1 ? "" : "s", trouble);
	gale_fault(task, "rows were left out, since they break a constraint of table %s",
		   state->options->table);
}

static gale_write_result succeed(struct clickhouse_sink *state, gale_task *task,
				 gale_sink_batch *batch, const struct row_binary_result *result)
{
	gale_note(task, "state", "connected");
	gale_count(state->inserted, result->rows);
	gale_count(state->inserts, result->rows > 0);
	batch->left_out = result->left_out + state->server.refused.count;
	if (result->left_out)
		report_misfits(state, task, result);
	if (state->server.refused.count)
		report_refusals(state, task);
	if (result->dropped_mark && !state->warned_of_mark)
		gale_warn(task, "some rows are marked \"%s\", for which table %s has no column",
			  result->dropped_mark, state->options->table);
	state->warned_of_mark |= result->dropped_mark != NULL;
	return GALE_WRITE_DONE;
}

// The URL may hold a password, so messages name only the host.
static gale_write_result fail(struct clickhouse_sink *state, gale_task *task,
			      gale_sink_batch *batch, enum clickhouse_outcome outcome)
{
	const char *host = state->options->parsed.address.text;
	const char *trouble = gale_buffer_string(&state->server.trouble);
	if (outcome != CLICKHOUSE_BAD_ROWS) {
		gale_warn(task, "%s: %s; trying again", host, trouble);
		gale_note(task, "state", "retrying");
		gale_count(state->retried, 1);
		batch->retry_after = MIN(state->server.retry_after, MAX_BACKOFF);
		return GALE_WRITE_RETRY;
	}
	gale_warn(task, "%s: %s; gave up on %u rows", host, trouble, batch->rows);
	if (!gale_sink_is_tracked(batch)) // any other rows are replayed
		gale_fault(task, "rows were not inserted at %s: %s", host, trouble);
	return GALE_WRITE_FAILED;
}

static gale_write_result insert(gale_io *io, gale_sink_batch *batch, void *argument)
{
	struct clickhouse_sink *state = argument;
	gale_task *task = gale_io_task(io);
	if (!batch_open(&batch->data, &state->view)) {
		gale_abort(task, "its saved rows are from a later release of Gale");
		return GALE_WRITE_RETRY;
	}
	struct row_binary_result result;
	enum clickhouse_outcome outcome =
		server_plan(&state->server, io, &state->view, &state->plan);
	if (outcome == CLICKHOUSE_DONE)
		outcome = server_insert(&state->server, io, &state->view, &state->plan, &result);
	if (outcome == CLICKHOUSE_DONE)
		return succeed(state, task, batch, &result);
	return gale_io_stopping(io) ? GALE_WRITE_FAILED : fail(state, task, batch, outcome);
}

static bool declare_table(gale_node *node, struct clickhouse_options *options)
{
	const char *dot = strchr(options->table, '.');
	options->name.table = dot ? dot + 1 : options->table;
	if (dot == options->table || !*options->name.table)
		return gale_refuse(node, "table", "expected TABLE or DATABASE.TABLE");
	if (dot)
		options->name.database = gale_node_sprintf(
			node, "%.*s", (int)(dot - options->table), options->table);
	const gale_schema columns = gale_offered_columns(node, options->fields);
	GALE_AUTO_FREE char *create = sql_create_table(options->name, &columns, true);
	free((void *)columns.fields);
	gale_declare_remark(node, gale_node_sprintf(node, "this table fits its rows:\n%s", create));
	return columns.count || gale_refuse(node, "fields", "its input has no fields");
}

static bool declare(gale_node *node, void *untyped)
{
	struct clickhouse_options *options = untyped;
	const char *fault = gale_parse_url(options->url, &options->parsed);
	if (fault)
		return gale_refuse(node, "url", "bad URL: %s", fault);
	if (strpbrk(options->user ?: "", "\r\n"))
		return gale_refuse(node, "user", "it must be one line");
	if (strpbrk(options->password ?: "", "\r\n"))
		return gale_refuse(node, "password", "it must be one line");
	if (options->parsed.authorization[0] && (options->user || options->password))
		return gale_refuse(node, "url", "it names a user, so leave out user and password");
	return gale_use_columns(node, "fields", options->fields) && declare_table(node, options);
}

static bool prepare(gale_task *task)
{
	struct clickhouse_sink *state = gale_state(task);
	const struct clickhouse_options *options = state->options = gale_options(task);
	if (options->ca_file && access(options->ca_file, R_OK))
		return gale_abort(task, "cannot read %s: %s", options->ca_file, strerror(errno));
	state->columns = gale_columns(task, options->fields);
	state->server = (struct clickhouse_server){
		.client = gale_http_client_new(&options->parsed, options->ca_file),
		.url = &options->parsed,
		.user = options->user,
		.password = options->password,
		.name = options->name,
		.columns = &state->columns,
		.creates = options->create,
	};
	if (!state->server.client)
		return gale_abort(task, "cannot make an event loop: %s", strerror(errno));
	state->inserted = gale_counter_new(task, "inserted");
	state->inserts = gale_counter_new(task, "inserts");
	state->retried = gale_counter_new(task, "retried");
	arc4random_buf(&state->token.nonce, sizeof state->token.nonce);
	sem_init(&state->checked, 0, 0);

	const gale_sink_settings settings = {
		.write = insert,
		.start = check_table,
		.argument = state,
		.batch_bytes = options->batch,
		.delay = options->delay,
		.queue = QUEUED_BATCHES,
		.first_backoff = FIRST_BACKOFF,
		.max_backoff = MAX_BACKOFF,
		.remote = true,
		.patience = options->patience,
	};
	state->sink = gale_sink_open(task, settings);
	if (!state->sink)
		return false;
	gale_sink_keep(state->sink);
	gale_sink_withhold(state->sink);
	const char *fixed = gale_takes_checkpoints(task) ? "its rows wait for a checkpoint" : NULL;
	gale_hook_state(task, (gale_state_hooks){ .settle = gale_sink_settle,
						  .commit = gale_sink_durable,
						  .fixed = fixed });

	while (sem_wait(&state->checked) && errno == EINTR)
		continue;
	const char *host = options->parsed.address.text;
	const char *trouble = gale_buffer_string(&state->server.trouble);
	if (state->start == CLICKHOUSE_DOWN)
		gale_warn(task, "%s: %s; its rows will wait", host, trouble);
	else if (state->start != CLICKHOUSE_DONE)
		return gale_abort(task, "%s: %s", host, trouble);
	return true;
}

static void cleanup(gale_task *task)
{
	struct clickhouse_sink *state = gale_state(task);
	gale_sink_close(state->sink);
	server_free(&state->server);
	free((void *)state->columns.fields);
}

static unsigned execute(gale_task *task, const void *rows, unsigned count)
{
	struct clickhouse_sink *state = gale_state(task);
	if (gale_sink_skips_totals(state->sink))
		return count;
	if (gale_sink_full(state->sink))
		return 0;
	gale_buffer *batch = gale_sink_buffer(state->sink);
	if (!batch->size) {
		state->token.number++;
		batch_begin(batch, &state->columns, state->token);
	}
	const unsigned taken =
		batch_add(batch, &state->columns, rows, count, state->options->batch);
	gale_sink_commit(state->sink, 0, taken);
	return taken;
}

#define OPTION(...) GALE_OPTION(struct clickhouse_options, __VA_ARGS__)

static const gale_option options[] = {
	OPTION(url, TEXT, "the server's HTTP interface, by http or https",
	       .fallback = "http://127.0.0.1:8123", .secret = true),
	OPTION(table, TEXT, "TABLE or DATABASE.TABLE", .required = true),
	OPTION(create, BOOL, "create the table if it is missing"),
	OPTION(fields, LIST, "the fields to insert, into columns of their names; all unless given"),
	OPTION(user, TEXT, "who to log in as"),
	OPTION(password, TEXT, "that user's password", .secret = true),
	OPTION(ca_file, TEXT, "the authorities to trust instead of the system's", .resource = true),
	OPTION(batch, SIZE, "the most to insert at once", .fallback = "4M", .min = 1024,
	       .max = 64 << 20),
	OPTION(delay, DURATION, "how long rows may wait to fill a batch", .fallback = "1s",
	       .max = 60 * GALE_SECOND),
	OPTION(timeout, DURATION, "for one request", .fallback = "1m", .min = GALE_MILLISECOND,
	       .max = 3600 * GALE_SECOND),
	OPTION(patience, DURATION,
	       "how long a run that is meant to end waits for the server; 0 for ever",
	       .fallback = "1m"),
};

GALE_BOLT(clickhouse, .help = "Inserts rows into a ClickHouse table",
	  .traits = GALE_EXTERNAL | GALE_UNORDERED,
	  .options = GALE_OPTIONS(struct clickhouse_options, options),
	  .state_size = sizeof(struct clickhouse_sink), .declare = declare, .prepare = prepare,
	  .cleanup = cleanup, .execute = execute, GALE_SINK_CALLBACKS);
GALE_EXPORT(clickhouse_bolt)
