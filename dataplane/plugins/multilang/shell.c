// SPDX-License-Identifier: BSD-3-Clause
// The task's side of the multilang protocol: it reads and obeys the child's messages, and writes
// its own, on the lcore.
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include <gale/state.h>
#include <gale/value.h>

#include "shell.h"

// An answer that comes this soon is polled for, which saves waking two threads.
#define POLL_TIME (40 * GALE_MICROSECOND)
#define READ_PAUSE (300 * GALE_MICROSECOND)

enum { READ_SIZE = 64 << 10, LOG_MAX = 1 << 20, PLENTY_TO_DO = 128 };

static void greet(struct shell *shell)
{
	json_object_set_new(shell->setup, "pidDir", json_string(shell->child.pid_folder));
	GALE_AUTO_FREE char *text = json_dumps(shell->setup, JSON_COMPACT | JSON_ENSURE_ASCII);
	gale_buffer_printf(&shell->outgoing, "%s" MULTILANG_END, text);
	shell->state = SHELL_GREETING;
}

static void lose_child(struct shell *shell)
{
	shell_child_give_up(&shell->child, shell->reader.fault);
	gale_buffer_free(&shell->reader.input);
	shell->reader = (struct multilang_reader){ 0 };
	shell->outgoing.size = shell->written = shell->ids_ahead = 0;
	shell->lockstep = false;
	shell->state = SHELL_DOWN;
	shell->role->lost(shell);
}

// Records how the child broke the protocol, and is false.
#define PROTOCOL_ERROR(shell, ...)                                                                 \
	(snprintf((shell)->reader.fault, sizeof(shell)->reader.fault, __VA_ARGS__), false)

static void add_log(struct shell *shell, gale_text text)
{
	if (shell->log.size > LOG_MAX) {
		gale_count(shell->lost_logs, 1);
		return;
	}
	for (const char *line = text.data, *end = line + text.size, *stop; line < end;
	     line = stop + 1) {
		stop = memchr(line, '\n', end - line) ?: end;
		gale_buffer_printf(&shell->log, "%s:%u: ", gale_component_name(shell->task),
				   gale_task_index(shell->task));
		gale_format_printable(&shell->log, line, stop - line);
		gale_buffer_add_char(&shell->log, '\n');
	}
}

// Only the last line goes into the statistics: in a traceback, that is the error itself.
static void note_error(struct shell *shell, gale_text text)
{
	while (text.size && text.data[text.size - 1] == '\n')
		text.size--;
	const char *before = memrchr(text.data, '\n', text.size),
		   *line = before ? before + 1 : text.data;
	gale_note(shell->task, "child_error", "%.*s", (int)(text.data + text.size - line), line);
}

static void add_metric(struct shell *shell, const struct multilang_message *message)
{
	gale_list names = shell->options->metrics;
	for (size_t i = 0; i < names.count; i++) {
		if (strcmp(names.items[i], message->name) == 0 &&
		    json_is_integer(message->values)) {
			gale_count(shell->metrics[i], json_integer_value(message->values));
			return;
		}
	}
	gale_warn(shell->task, "ignored the metric %s: it must be in metrics, and an integer",
		  message->name);
}

// Whether the engine would accept an emit to this task, or with 0 one that is not direct.
static bool can_reach(gale_task *task, const char *stream, json_int_t target)
{
	const gale_link *link;
	for (unsigned i = 0; (link = gale_output_link(task, i)); i++) {
		if (strcmp(link->stream, stream) != 0)
			continue;
		gale_task_range tasks = gale_tasks_of(task, link->target);
		if (strcmp(link->grouping, "direct") != 0)
			return !target;
		if (target >= tasks.first && target < tasks.first + tasks.count)
			return true;
	}
	return false;
}

static bool emit(struct shell *shell, const struct multilang_message *message)
{
	gale_task *task = shell->task;
	unsigned stream = 0;
	const char *name;
	while ((name = gale_stream_name(task, stream)) && strcmp(name, message->name) != 0)
		stream++;
	if (!name)
		return PROTOCOL_ERROR(shell,
				      "emitted on the stream %s, which is not in output or streams",
				      message->name);
	const gale_schema *schema = gale_output(task, stream);
	bool subscribed = gale_subscribed(task, stream);
	if (subscribed && !can_reach(task, name, message->number))
		return PROTOCOL_ERROR(shell, "emitted on %s %s", name,
				      message->number ? "to a task that does not take it directly"
						      : "without naming a task");
	if (!multilang_fill_row(&shell->reader, message->values, schema, shell->row))
		return false;

	gale_anchor anchor = shell->role->anchor(shell, message);
	gale_out out = gale_out_begin(task, stream);
	if (subscribed)
		memcpy(message->number ? gale_emit_to(&out, message->number, anchor)
				       : gale_emit(&out, anchor),
		       shell->row, schema->size);
	shell->emits++;
	shell->lockstep |= message->needs_task_ids;
	if (message->needs_task_ids && !shell->ids_ahead) {
		unsigned count;
		const uint32_t *ids = gale_out_end_traced(&out, &count);
		task_ids_format(&shell->outgoing, ids, count);
	} else {
		shell->ids_ahead -= message->needs_task_ids;
		gale_out_end(&out);
	}
	shell->blocked = gale_out_blocked(&out);
	return true;
}

static bool obey(struct shell *shell, enum multilang_command command,
		 const struct multilang_message *message)
{
	switch (command) {
	case MULTILANG_PID:
		if (shell->state == SHELL_READY)
			return PROTOCOL_ERROR(shell, "sent its pid twice");
		shell->child.reported_pid = (int)message->number;
		shell->state = SHELL_READY;
		if (shell->role->greeted)
			shell->role->greeted(shell);
		return true;
	case MULTILANG_EMIT:
		return emit(shell, message);
	case MULTILANG_ACK:
	case MULTILANG_FAIL:
		if (shell->role->settled)
			shell->role->settled(shell, message->id, command == MULTILANG_ACK);
		return true;
	case MULTILANG_SYNC:
		shell->role->synced(shell);
		return true;
	case MULTILANG_ERROR:
		note_error(shell, message->text);
		add_log(shell, message->text);
		return true;
	case MULTILANG_LOG:
		if (message->number < 0 || message->number >= MULTILANG_INFO)
			add_log(shell, message->text);
		return true;
	case MULTILANG_METRICS:
		add_metric(shell, message);
		return true;
	default:
		return command == MULTILANG_OTHER;
	}
}

static gale_step refill(struct shell *shell)
{
	gale_buffer *input = &shell->reader.input;
	multilang_compact(&shell->reader);
	ssize_t size =
		read(shell->child.process.output, gale_buffer_room(input, READ_SIZE), READ_SIZE);
	if (size <= 0)
		return size < 0 && errno == EAGAIN ? GALE_IDLE : GALE_DONE;
	input->size += size;
	shell->child.awaited_since = 0;
	shell->read_at = gale_clock();
	return GALE_BUSY;
}

// GALE_IDLE if the child has said nothing, and GALE_DONE if it is lost.
static gale_step read_child(struct shell *shell)
{
	shell->blocked = false;
	for (unsigned count = 0;
	     !shell->blocked && (++count % 64 || !gale_should_yield(shell->task));) {
		struct multilang_message message;
		enum multilang_command command = multilang_read(&shell->reader, &message);
		shell->caught_up = command == MULTILANG_NONE;
		if (shell->caught_up && count > 1)
			break;
		if (shell->caught_up) {
			gale_step step = refill(shell);
			if (step != GALE_BUSY)
				return step;
			continue;
		}
		bool good = obey(shell, command, &message);
		json_decref(message.root);
		if (!good)
			return GALE_DONE;
	}
	return GALE_BUSY;
}

// A child that has closed its input shows as silence, or by the end of its output.
static bool write_child(struct shell *shell)
{
	gale_buffer *outgoing = &shell->outgoing;
	if (shell->state == SHELL_READY) {
		shell->role->fill_output(shell);
		task_ids_send_ahead(shell);
	}
	if (shell->written == outgoing->size)
		return false;
	ssize_t size = write(shell->child.process.input, outgoing->data + shell->written,
			     outgoing->size - shell->written);
	if (size < 0 && errno == EAGAIN)
		return false;
	shell->written = size < 0 ? outgoing->size : shell->written + size;
	if (shell->written >= outgoing->size / 2) {
		gale_buffer_drop(outgoing, shell->written);
		shell->written = 0;
	}
	return true;
}

// Each read of the pipe slows the child's writes to it. So while the child has plenty to do and
// needs no answer, the task polls only every READ_PAUSE.
static bool can_pause_reading(const struct shell *shell)
{
	return shell->caught_up && !shell->outgoing.size && shell->reader.input.size < READ_SIZE &&
	       (shell->early || !shell->lockstep) && shell->role->owed(shell) >= PLENTY_TO_DO;
}

gale_step shell_resume(gale_task *task)
{
	struct shell *shell = gale_state(task);
	void *started = shell->state == SHELL_DOWN ? gale_io_receive(shell->child.io) : NULL;
	if (started)
		greet(shell);
	free(started);
	gale_step step = shell->state == SHELL_DOWN ? GALE_WAITING : read_child(shell);
	if (shell->log.size && gale_io_send(shell->child.io, gale_buffer_string(&shell->log)))
		shell->log = (gale_buffer){ 0 };
	if (step == GALE_DONE)
		lose_child(shell);
	if (shell->state == SHELL_DOWN)
		return GALE_WAITING;

	int64_t now = gale_clock();
	if (write_child(shell) || step == GALE_BUSY) {
		shell->exchanged_at = now;
		if (!can_pause_reading(shell))
			return GALE_BUSY;
		gale_wake_after(task, READ_PAUSE);
		return GALE_WAITING;
	}
	bool expecting = shell->state == SHELL_GREETING || shell->role->owed(shell);
	if (expecting && now - shell->exchanged_at < POLL_TIME)
		return GALE_IDLE;
	if (!expecting || !shell->child.awaited_since)
		shell->child.awaited_since = expecting ? now : 0;
	shell_child_wake_when_ready(&shell->child, shell->outgoing.size);
	return GALE_WAITING;
}

bool shell_open(gale_task *task, const struct shell_role *role)
{
	const struct shell_options *options = gale_options(task);
	struct shell *shell = gale_state(task);
	shell->task = task;
	shell->options = options;
	shell->role = role;
	shell->early = task_ids_may_come_early(options);
	shell->setup = shell_describe(task);
	shell->row = gale_alloc(1, GALE_MAX_ROW_SIZE);
	shell->lost_logs = gale_counter_new(task, "lost_logs");
	shell->metrics = gale_alloc(options->metrics.count + 1, sizeof *shell->metrics);
	for (size_t i = 0; i < options->metrics.count; i++)
		shell->metrics[i] = gale_counter_new(task, options->metrics.items[i]);
	if (gale_is_restored(task) && !gale_task_index(task))
		gale_warn(task, "%s starts afresh: a checkpoint lacks what a child keeps in memory",
			  options->name);
	return shell_child_start(&shell->child, task);
}

void shell_reload(gale_task *task)
{
	struct shell *shell = gale_state(task);
	shell_child_reload(&shell->child);
}

void shell_close(gale_task *task)
{
	struct shell *shell = gale_state(task);
	gale_buffer_drop(&shell->outgoing, shell->written);
	shell->child.unsent = shell->outgoing;
	shell_child_stop(&shell->child);
	if (shell->log.size)
		fputs(gale_buffer_string(&shell->log), stderr);
	gale_buffer_free(&shell->log);
	gale_buffer_free(&shell->reader.input);
	json_decref(shell->setup);
	free(shell->row);
	free(shell->metrics);
}
