// SPDX-License-Identifier: BSD-3-Clause
// The conversation with a child, on the lcore.
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include <gale/value.h>

#include "shell.h"

// An answer that comes this soon is polled for, which saves waking two threads.
#define POLL_TIME (40 * GALE_MICROSECOND)
#define NAP (300 * GALE_MICROSECOND)

enum { READ_SIZE = 64 << 10, LOG_MAX = 1 << 20, LEVEL_INFO = 2, PLENTY_TO_DO = 128 };

static void greet(struct shell *shell)
{
	json_object_set_new(shell->setup, "pidDir", json_string(shell->child.pid_folder));
	char *text = json_dumps(shell->setup, JSON_COMPACT | JSON_ENSURE_ASCII);
	gale_buffer_printf(&shell->outgoing, "%s" MULTILANG_END, text);
	free(text);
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

#define OBJECT(shell, ...)                                                                         \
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

// The last line of a traceback says the most.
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
		return OBJECT(shell, "emitted on the stream %s, which is not in output or streams",
			      message->name);
	const gale_schema *schema = gale_output(task, stream);
	bool heard = gale_subscribed(task, stream);
	if (heard && !can_reach(task, name, message->number))
		return OBJECT(shell, "emitted on %s %s", name,
			      message->number ? "to a task that does not take it directly"
					      : "without naming a task");
	if (!multilang_fill_row(&shell->reader, message->values, schema, shell->row))
		return false;

	gale_anchor anchor = shell->role->anchor(shell, message);
	gale_out out = gale_out_begin(task, stream);
	if (heard)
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
			return OBJECT(shell, "sent its pid twice");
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
		if (message->number < 0 || message->number >= LEVEL_INFO)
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
	ssize_t size = read(shell->child.output, gale_buffer_room(input, READ_SIZE), READ_SIZE);
	if (size <= 0)
		return size < 0 && errno == EAGAIN ? GALE_IDLE : GALE_DONE;
	input->size += size;
	shell->child.awaited_since = 0;
	shell->heard_at = gale_clock();
	return GALE_BUSY;
}

// GALE_IDLE if the child has said nothing, and GALE_DONE if it is lost.
static gale_step listen_to_child(struct shell *shell)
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
static bool speak_to_child(struct shell *shell)
{
	gale_buffer *outgoing = &shell->outgoing;
	if (shell->state == SHELL_READY) {
		shell->role->speak(shell);
		task_ids_send_ahead(shell);
	}
	if (shell->written == outgoing->size)
		return false;
	ssize_t size = write(shell->child.input, outgoing->data + shell->written,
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

// Each look at the pipe slows the child's writes to it.
static bool can_be_left_alone(const struct shell *shell)
{
	return shell->caught_up && !shell->outgoing.size && shell->reader.input.size < READ_SIZE &&
	       (shell->early || !shell->lockstep) && shell->role->owed(shell) >= PLENTY_TO_DO;
}

gale_step shell_resume(gale_task *task)
{
	struct shell *shell = gale_state(task);
	if (shell->state == SHELL_DOWN && shell_child_is_new(&shell->child))
		greet(shell);
	gale_step step = shell->state == SHELL_DOWN ? GALE_WAITING : listen_to_child(shell);
	if (shell->log.size && shell_child_print(&shell->child, gale_buffer_string(&shell->log)))
		shell->log = (gale_buffer){ 0 };
	if (step == GALE_DONE)
		lose_child(shell);
	if (shell->state == SHELL_DOWN)
		return GALE_WAITING;

	int64_t now = gale_clock();
	if (speak_to_child(shell) || step == GALE_BUSY) {
		shell->exchanged_at = now;
		if (!can_be_left_alone(shell))
			return GALE_BUSY;
		gale_wake_after(task, NAP);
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
	shell->child = (struct child){ task, options->name, options->words, options->folder,
				       options->timeout };
	return shell_child_start(&shell->child);
}

void shell_close(gale_task *task)
{
	struct shell *shell = gale_state(task);
	gale_buffer_drop(&shell->outgoing, shell->written);
	shell->child.farewell = shell->outgoing;
	shell_child_stop(&shell->child);
	if (shell->log.size)
		fputs(gale_buffer_string(&shell->log), stderr);
	gale_buffer_free(&shell->log);
	gale_buffer_free(&shell->reader.input);
	json_decref(shell->setup);
	free(shell->row);
	free(shell->metrics);
}
