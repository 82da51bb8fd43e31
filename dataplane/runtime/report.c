// SPDX-License-Identifier: BSD-3-Clause
// Counters, notes, warnings and failures of a task.
#include "dataplane/runtime/report.h"

#include <stdio.h>

#include "dataplane/runtime/engine.h"

// A task may warn this many times at once, and then once a second.
enum { WARNING_BURST = 10 };

static bool same_counter(const gale_counter_spec *a, const gale_counter_spec *b)
{
	return a->subject == b->subject && strcmp(a->name, b->name) == 0 &&
	       strcmp(a->label, b->label) == 0;
}

gale_counter *gale_counter_make(gale_task *task, gale_counter_spec spec)
{
	spec.label = spec.label ?: "";
	pthread_mutex_lock(&task->report_lock);
	struct named_counter **link = &task->counters;
	while (*link && !same_counter(&(*link)->spec, &spec))
		link = &(*link)->next;
	if (!*link) {
		spec.name = gale_strdup(spec.name);
		spec.label = gale_strdup(spec.label);
		*link = alloc_lines(sizeof **link);
		(*link)->spec = spec;
	}
	gale_counter *counter = &(*link)->counter;
	pthread_mutex_unlock(&task->report_lock);
	return counter;
}

gale_counter *gale_counter_new(gale_task *task, const char *name)
{
	return gale_counter_make(task, (gale_counter_spec){ name });
}

static void set_note(gale_task *task, const char *name, char *text)
{
	pthread_mutex_lock(&task->report_lock);
	struct note **link = &task->notes;
	while (*link && strcmp((*link)->name, name) != 0)
		link = &(*link)->next;
	if (!*link) {
		*link = gale_alloc(1, sizeof **link);
		(*link)->name = gale_strdup(name);
	}
	free((*link)->text);
	(*link)->text = text;
	pthread_mutex_unlock(&task->report_lock);
}

void gale_note(gale_task *task, const char *name, const char *format, ...)
{
	set_note(task, name, FORMAT_ARGUMENTS(format));
}

// Messages quote what users and peers sent, which must not drive the terminal.
static char *describe(const gale_task *task, const char *message)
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
		char *line = describe(task, message);
		fprintf(stderr, "gale: %s\n", line);
		free(line);
	}
	set_note(task, "last_error", message);
}

static void fail_run(gale_task *task, char *message)
{
	engine_fail(task->engine, describe(task, message));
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
			move_count(&named->counter, gale_counter_make(successor, named->spec));
		else
			gale_counter_set(&named->counter, 0);
}

void reports_free(gale_task *task)
{
	for (struct named_counter *named; (named = task->counters); free(named)) {
		task->counters = named->next;
		free((char *)named->spec.name);
		free((char *)named->spec.label);
	}
	for (struct note *note; (note = task->notes); free(note)) {
		task->notes = note->next;
		free(note->name);
		free(note->text);
	}
}
