// SPDX-License-Identifier: BSD-3-Clause
// exec: runs a program for each row, one at a time and in order, with no shell.
#include "exec.h"

#include <sys/param.h>
#include <time.h>

#include <gale/memory.h>
#include <gale/net.h>
#include <gale/state.h>
#include <gale/value.h>

#define CATCH_UP_EVERY (5 * GALE_SECOND)
enum { LOGGED_BYTES = 500 };

static void give_up(struct exec *exec, const char *failure, bool replayed)
{
	gale_warn(exec->task, "%s; gave up", failure);
	if (!replayed)
		gale_fault(exec->task, "%s", failure);
}

// The sink's own retries would not serve, since one batch can run several programs, and so can the
// stop.
bool exec_run(struct exec *exec, gale_io *io, char *const *command, bool replayed)
{
	for (unsigned failures = 1;; failures++) {
		const struct exec_outcome outcome = program_run(exec->task, io, command);
		GALE_AUTO_FREE char *failure = outcome.failure;
		if (failure == NULL) {
			exec->failing = false;
			gale_count(exec->ran, 1);
			return true;
		}
		if (io != NULL && gale_io_stopping(io))
			return false; // the sink reports the rows that it did not finish
		if (outcome.permanent || exec->failing || failures > exec->options->retries) {
			// Without retries, a run whose program always fails still comes to an end.
			exec->failing = io == NULL || !gale_is_live(exec->task);
			give_up(exec, failure, replayed);
			return false;
		}
		gale_warn(exec->task, "%s; trying again", failure);
		gale_count(exec->retried, 1);
		const int64_t pause = gale_backoff(failures, EXEC_FIRST_BACKOFF, EXEC_MAX_BACKOFF);
		const struct timespec closing_pause = gale_timespec(EXEC_FIRST_BACKOFF);
		if (io == NULL)
			nanosleep(&closing_pause, NULL);
		else if (gale_io_wait(io, -1, 0, pause) < 0)
			return false;
	}
}

static gale_write_result serve(gale_io *io, gale_sink_batch *batch, void *argument)
{
	struct exec *exec = argument;
	gale_text rest = { batch->data.data + 1, batch->data.size - 1 };
	GALE_AUTO_FREE char **command = NULL;
	bool good = false;
	switch ((enum exec_request)batch->data.data[0]) {
	case REQUEST_RUN:
	case REQUEST_RESET:
		command = arguments_read(&rest.data);
		good = exec_run(exec, io, command, gale_sink_is_tracked(batch));
		break;
	case REQUEST_REFUSED:
		give_up(exec, rest.data, gale_sink_is_tracked(batch));
		break;
	case REQUEST_RAISE:
		good = undo_raise(exec, io, rest);
		break;
	case REQUEST_CLEAR:
		good = undo_clear(exec, io, rest);
		break;
	case REQUEST_CATCH_UP:
		undo_catch_up(exec, io);
		good = true;
		break;
	}
	return good ? GALE_WRITE_DONE : GALE_WRITE_FAILED;
}

static bool declare_undo(gale_node *node, const struct exec_options *options)
{
	static const char *const needs_undo[] = { "key", "limit", "reset" };
	if (options->undo.count == 0) {
		for (size_t i = 0; i < GALE_COUNT(needs_undo); i++)
			if (gale_option_given(node, needs_undo[i]))
				return gale_refuse(node, needs_undo[i], "%s needs an undo",
						   needs_undo[i]);
		return true;
	}
	if (!gale_use_role(node, GALE_ROLE_RAISED))
		return gale_refuse(node, "undo",
				   "undo needs the rows of an alert, with their field raised");
	if (options->key.count == 0)
		return gale_refuse(node, "undo",
				   "undo needs a key: the fields that the alert is raised by, or "
				   "[alert] if it has none");
	for (size_t i = 0; i < options->key.count; i++)
		if (!gale_use(node, "key", options->key.items[i]))
			return false;
	for (size_t i = 0; i < options->reset.count; i++) {
		const int expressions =
			gale_template_declare(node, "reset", options->reset.items[i]);
		if (expressions != 0)
			return expressions > 0 &&
			       gale_refuse(node, "reset",
					   "reset has no row to fill {expressions} from");
	}
	return arguments_declare(node, "undo", options->undo) &&
	       arguments_declare(node, "reset", options->reset);
}

static bool declare(gale_node *node, void *untyped)
{
	const struct exec_options *options = untyped;
	gale_declare_traits(node, GALE_ORDERED | (gale_offered_order(node) ? GALE_UNORDERED : 0));
	return arguments_declare(node, "command", options->command) &&
	       declare_undo(node, options) && gale_declare_key(node, NULL, (gale_list){ 0 });
}

static gale_json_writer *key_writer(const gale_task *task, gale_list names)
{
	GALE_AUTO_FREE gale_field *fields = gale_alloc(names.count + 1, sizeof *fields);
	for (size_t i = 0; i < names.count; i++)
		fields[i] = *gale_schema_find(gale_input(task), names.items[i]);
	return gale_json_writer_new(&(gale_schema){ fields, names.count, gale_input(task)->size });
}

static bool prepare(gale_task *task)
{
	struct exec *exec = gale_state(task);
	const struct exec_options *options = gale_options(task);
	*exec = (struct exec){
		.raised = options->undo.count ? gale_schema_role(gale_input(task), GALE_ROLE_RAISED)
					      : NULL,
		.key = key_writer(task, options->key),
		.row = gale_json_writer_new(gale_input(task)),
		.reset_queued = options->reset.count == 0,
		.task = task,
		.options = options,
		.ran = gale_counter_new(task, "ran"),
		.retried = gale_counter_new(task, "retried"),
		.held_back = options->undo.count ? gale_counter_new(task, "held_back") : NULL,
	};
	TAILQ_INIT(&exec->actions);
	if (!arguments_prepare(task, options->command, &exec->command) ||
	    !arguments_prepare(task, options->undo, &exec->undo) ||
	    !arguments_prepare(task, options->reset, &exec->reset))
		return false;
	exec->sink = gale_sink_open(task, (gale_sink_settings){ .write = serve,
								.stop = undo_all,
								.argument = exec,
								.batch_rows = 1,
								.queue = (unsigned)options->queue,
								.remote = true });
	// What is in force does not outlast the run, so with `undo` there is nothing to save.
	gale_state_hooks hooks = { .fixed = "it runs its programs in order" };
	if (exec->raised) {
		gale_tick_every(task, CATCH_UP_EVERY);
		gale_wake(task);
	} else {
		gale_sink_keep(exec->sink);
		hooks.settle = gale_sink_settle;
	}
	gale_hook_state(task, hooks);
	return exec->sink != NULL;
}

static void cleanup(gale_task *task)
{
	struct exec *exec = gale_state(task);
	gale_sink_close(exec->sink);
	arguments_free(&exec->command);
	arguments_free(&exec->undo);
	arguments_free(&exec->reset);
	free(exec->key);
	free(exec->row);
}

// This waits for the task's first turn, so that a run that fails to start resets nothing, and so
// that the program runs as --user.
static void queue_reset(struct exec *exec)
{
	if (exec->reset_queued)
		return;
	exec->reset_queued = true;
	gale_buffer *batch = gale_sink_buffer(exec->sink);
	gale_buffer_add_char(batch, REQUEST_RESET);
	arguments_write(&exec->reset, NULL, batch);
	gale_sink_submit(exec->sink);
}

// Returns NULL, or why the row is refused.
static const char *write_request(const struct exec *exec, const char *row, gale_buffer *batch)
{
	if (exec->raised == NULL) {
		gale_buffer_add_char(batch, REQUEST_RUN);
		return arguments_write(&exec->command, row, batch);
	}
	const bool raised = row[exec->raised->offset];
	gale_buffer_add_char(batch, raised ? REQUEST_RAISE : REQUEST_CLEAR);
	gale_json_write(exec->key, batch, row, 1);
	return raised ? arguments_write(&exec->command, row, batch)
				?: arguments_write(&exec->undo, row, batch)
		      : NULL;
}

static unsigned execute(gale_task *task, const void *rows, unsigned count)
{
	struct exec *exec = gale_state(task);
	const char *row = rows;
	unsigned i = 0;
	queue_reset(exec);
	for (; i < count && !gale_sink_full(exec->sink); i++, row += gale_input(task)->size) {
		gale_buffer *batch = gale_sink_buffer(exec->sink);
		const char *refusal = write_request(exec, row, batch);
		if (refusal != NULL) {
			GALE_AUTO_BUFFER gale_buffer shown = { 0 };
			gale_json_write(exec->row, &shown, row, 1);
			batch->size = 0;
			gale_buffer_printf(batch, "%c%s: %.*s%c", REQUEST_REFUSED, refusal,
					   (int)MIN(shown.size - 1, LOGGED_BYTES), shown.data,
					   '\0');
		}
		gale_sink_commit(exec->sink, i, 1);
	}
	return i;
}

static gale_step resume(gale_task *task)
{
	queue_reset(gale_state(task));
	return gale_sink_resume(task);
}

static void tick(gale_task *task)
{
	struct exec *exec = gale_state(task);
	if (gale_stop_requested(task) || gale_sink_full(exec->sink) ||
	    !atomic_exchange(&exec->behind, false))
		return;
	gale_buffer_add_char(gale_sink_buffer(exec->sink), REQUEST_CATCH_UP);
	gale_sink_submit(exec->sink);
}

#define OPTION(...) GALE_OPTION(struct exec_options, __VA_ARGS__)

static const gale_option options[] = {
	OPTION(command, LIST, "the program and its arguments, which may have {expressions}",
	       .required = true),
	OPTION(timeout, DURATION, "for one attempt, after which the program is killed",
	       .fallback = "10s", .min = GALE_MILLISECOND, .max = 86400 * GALE_SECOND),
	OPTION(retries, INTEGER, "further attempts, after waits that double from 250ms to 1m",
	       .fallback = "2", .max = 1000000),
	OPTION(queue, INTEGER, "rows that may wait before the source is slowed", .fallback = "4096",
	       .min = 1, .max = 1 << 20),
	OPTION(undo, LIST,
	       "for an alert's rows: command then runs at a raise, and this when it clears or the "
	       "run ends"),
	OPTION(key, LIST, "with undo: the fields that the alert is raised by"),
	OPTION(limit, INTEGER, "with undo: the most keys in force at a time; further ones wait",
	       .fallback = "10", .min = 1, .max = 500),
	OPTION(reset, LIST, "with undo: runs at the start, to remove what a killed run has left"),
};

GALE_BOLT(exec, .help = "Runs a program for each row, in order and with no shell",
	  .traits = GALE_EXTERNAL, .options = GALE_OPTIONS(struct exec_options, options),
	  .state_size = sizeof(struct exec), .declare = declare, .prepare = prepare,
	  .cleanup = cleanup, .execute = execute, .resume = resume, .tick = tick,
	  .flush = gale_sink_flush);
GALE_EXPORT(exec_bolt)
