// SPDX-License-Identifier: BSD-3-Clause
// Counters, notes, warnings and failures of a task.
#include "dataplane/runtime/report.h"

#include <stdio.h>

#include "dataplane/runtime/engine.h"

// A task may warn this many times at once, and then once a second.
enum { WARNING_BURST = 10 };

// With report_lock held.
static struct report *find_or_add(gale_task *task, const char *name, bool note)
{
	struct report **link = &task->reports;
	while (*link && (strcmp((*link)->name, name) != 0 || ((*link)->text != NULL) != note))
		link = &(*link)->next;
	if (!*link) {
		*link = alloc_lines(sizeof **link);
		(*link)->name = gale_strdup(name);
	}
	return *link;
}

gale_counter *gale_counter_new(gale_task *task, const char *name)
{
	pthread_mutex_lock(&task->report_lock);
	struct report *report = find_or_add(task, name, false);
	pthread_mutex_unlock(&task->report_lock);
	return &report->counter;
}

static void set_note(gale_task *task, const char *name, char *text)
{
	pthread_mutex_lock(&task->report_lock);
	struct report *report = find_or_add(task, name, true);
	free(report->text);
	report->text = text;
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

void reports_bequeath(gale_task *task, gale_task *heir)
{
	struct task_stats *from = task->stats, *to = heir->stats;
	move_count(&from->executed, &to->executed);
	move_count(&from->emitted, &to->emitted);
	move_count(&from->acked, &to->acked);
	move_count(&from->failed, &to->failed);
	for (struct report *report = task->reports; report; report = report->next)
		if (!report->text)
			move_count(&report->counter, gale_counter_new(heir, report->name));
}

void reports_free(gale_task *task)
{
	while (task->reports) {
		struct report *report = task->reports;
		task->reports = report->next;
		free(report->name);
		free(report->text);
		free(report);
	}
}
