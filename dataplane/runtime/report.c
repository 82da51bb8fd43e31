// SPDX-License-Identifier: BSD-3-Clause
// Counters, notes, warnings and failures of a task.
#include "dataplane/runtime/report.h"

#include <gale/loss.h>
#include <gale/reload.h>

#include "dataplane/base/log.h"
#include "dataplane/runtime/engine.h"

// A task may warn this many times at once, and then once a second.
enum { WARNING_BURST = 10 };

#define PACKETS_PREFIX "packets."
#define PORT_PREFIX "port."
#define RELOAD_NOTE "reload"

// `unit` and `cause` are NULL unless it counts loss.
static gale_counter *find_counter(gale_task *task, gale_counter_spec spec, const char *unit,
				  const char *cause)
{
	spec.label = spec.label ?: "";
	GALE_AUTO_FREE char *full_name =
		spec.subject == GALE_OF_PORT
			? gale_sprintf(PORT_PREFIX "%s.%s", spec.label, spec.name)
			: gale_sprintf("%s%s", spec.subject ? PACKETS_PREFIX : "", spec.name);
	pthread_mutex_lock(&task->report_lock);
	struct named_counter **link = &task->counters;
	while (*link && strcmp((*link)->full_name, full_name) != 0)
		link = &(*link)->next;
	if (!*link) {
		spec.name = gale_strdup(spec.name);
		spec.label = gale_strdup(spec.label);
		*link = alloc_lines(sizeof **link);
		**link =
			(struct named_counter){ .spec = spec, .full_name = gale_strdup(full_name) };
	}
	if (cause && !(*link)->cause) {
		(*link)->unit = gale_strdup(unit);
		(*link)->cause = gale_strdup(cause);
	}
	gale_counter *counter = &(*link)->counter;
	pthread_mutex_unlock(&task->report_lock);
	return counter;
}

gale_counter *gale_counter_make(gale_task *task, gale_counter_spec spec)
{
	return find_counter(task, spec, NULL, NULL);
}

gale_counter *gale_loss_new(gale_task *task, const char *name, const char *unit, const char *cause)
{
	return find_counter(task, (gale_counter_spec){ name }, unit, cause);
}

// docs/reference/metrics.md lets a plugin give a counter's subject in its name. Only this reads
// such names.
gale_counter *gale_counter_new(gale_task *task, const char *name)
{
	const size_t packets = strlen(PACKETS_PREFIX), port = strlen(PORT_PREFIX);
	char *copy = strdupa(name), *dot = strrchr(copy, '.');
	gale_counter_spec spec = { name };
	if (strncmp(name, PACKETS_PREFIX, packets) == 0) {
		spec = (gale_counter_spec){ name + packets, GALE_TOTAL, GALE_OF_PACKETS };
	} else if (strncmp(name, PORT_PREFIX, port) == 0 && dot >= copy + port) {
		*dot = '\0';
		spec = (gale_counter_spec){ dot + 1, GALE_TOTAL, GALE_OF_PORT, copy + port };
	}
	return gale_counter_make(task, spec);
}

// Returns the link to the note with this name, or the end of the list.
static struct note **find_note(gale_task *task, const char *name)
{
	struct note **link = &task->notes;
	while (*link && strcmp((*link)->name, name) != 0)
		link = &(*link)->next;
	return link;
}

// The caller holds report_lock. The note takes the text.
static struct note *write_note(gale_task *task, const char *name, char *text)
{
	struct note **link = find_note(task, name);
	if (!*link) {
		*link = gale_alloc(1, sizeof **link);
		(*link)->name = gale_strdup(name);
	}
	free((*link)->text);
	(*link)->text = text;
	return *link;
}

static void set_note(gale_task *task, const char *name, char *text)
{
	pthread_mutex_lock(&task->report_lock);
	write_note(task, name, text);
	pthread_mutex_unlock(&task->report_lock);
}

void gale_note(gale_task *task, const char *name, const char *format, ...)
{
	set_note(task, name, FORMAT_ARGUMENTS(format));
}

// A message may quote what a user or a peer sent, so its control characters are replaced before it
// reaches a terminal.
static char *message_line(const gale_task *task, const char *message)
{
	char *line = gale_sprintf("%s: %s", task->component->name, message);
	for (char *at = line; *at; at++)
		if (((uint8_t)*at < ' ' && *at != '\n' && *at != '\t') || *at == 0x7f)
			*at = '?';
	return line;
}

static bool may_warn(gale_task *task)
{
	const int64_t now = gale_clock(), earliest = now - WARNING_BURST * GALE_SECOND;
	pthread_mutex_lock(&task->report_lock);
	const int64_t due = (task->warned_at > earliest ? task->warned_at : earliest) + GALE_SECOND;
	if (due <= now)
		task->warned_at = due;
	pthread_mutex_unlock(&task->report_lock);
	return due <= now;
}

void gale_warn(gale_task *task, const char *format, ...)
{
	char *message = FORMAT_ARGUMENTS(format);
	if (may_warn(task)) {
		GALE_AUTO_FREE char *line = message_line(task, message);
		log_message("%s", line);
	}
	set_note(task, "last_error", message);
}

void gale_reload_begin(gale_task *task)
{
	pthread_mutex_lock(&task->report_lock);
	write_note(task, RELOAD_NOTE, gale_strdup("under way"))->under_way++;
	pthread_mutex_unlock(&task->report_lock);
}

void gale_reload_end(gale_task *task, const char *failure)
{
	if (failure)
		gale_warn(task, "%s", failure);
	pthread_mutex_lock(&task->report_lock);
	struct note *note = write_note(task, RELOAD_NOTE, gale_strdup(failure ?: "done"));
	note->under_way -= note->under_way > 0;
	note->failed_at = failure ? atomic_load(&task->engine->reloads) : 0;
	pthread_mutex_unlock(&task->report_lock);
}

bool reports_reloading(gale_task *task, unsigned number, char **failure)
{
	pthread_mutex_lock(&task->report_lock);
	const struct note *note = *find_note(task, RELOAD_NOTE);
	const bool reloading = note && note->under_way;
	if (note && !reloading && note->failed_at >= number)
		*failure = message_line(task, note->text);
	pthread_mutex_unlock(&task->report_lock);
	return reloading;
}

static void fail_run(gale_task *task, char *message)
{
	engine_fail(task->engine, message_line(task, message));
	free(message);
}

void gale_fault(gale_task *task, const char *format, ...)
{
	fail_run(task, FORMAT_ARGUMENTS(format));
}

bool gale_abort(gale_task *task, const char *format, ...)
{
	fail_run(task, FORMAT_ARGUMENTS(format));
	engine_halt(task->engine);
	return false;
}

static void move_count(gale_counter *from, gale_counter *to)
{
	gale_count(to, gale_counter_get(from));
	gale_counter_set(from, 0);
}

void reports_transfer(gale_task *task, gale_task *successor)
{
	struct task_stats *from = task->stats, *to = successor->stats;
	move_count(&from->executed, &to->executed);
	move_count(&from->emitted, &to->emitted);
	move_count(&from->acked, &to->acked);
	move_count(&from->failed, &to->failed);
	for (struct named_counter *named = task->counters; named; named = named->next)
		if (named->spec.kind == GALE_TOTAL)
			move_count(&named->counter,
				   find_counter(successor, named->spec, named->unit, named->cause));
		else
			gale_counter_set(&named->counter, 0);
}

void reports_free(gale_task *task)
{
	for (struct named_counter *named; (named = task->counters); free(named)) {
		task->counters = named->next;
		free((char *)named->spec.name);
		free((char *)named->spec.label);
		free(named->full_name);
		free(named->unit);
		free(named->cause);
	}
	for (struct note *note; (note = task->notes); free(note)) {
		task->notes = note->next;
		free(note->name);
		free(note->text);
	}
}
