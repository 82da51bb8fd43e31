// SPDX-License-Identifier: BSD-3-Clause
// An emit is answered with the ids of the tasks that got the tuple. A child that waits for each
// answer sleeps once a tuple. Storm's Python library keeps answers that come early, so where the
// ids are known they can be sent ahead. Its JavaScript library throws on one, so that is not the
// default.
#include <stdio.h>
#include <stdlib.h>

#include <gale/file.h>
#include <gale/value.h>

#include "shell.h"

enum { AHEAD_MAX = 1024, SOURCE_MAX = 1 << 20 };

static bool has_line(const char *folder, const char *name, const char *start)
{
	GALE_AUTO_FREE char *path = gale_sprintf("%s%s", folder ?: "", name);
	GALE_AUTO_BUFFER gale_buffer text = { 0 };
	gale_buffer_add_char(&text, '\n');
	gale_read_file(path, SOURCE_MAX, &text); // whatever could be read will do
	return strstr(gale_buffer_string(&text), start);
}

bool task_ids_may_come_early(const struct shell_options *options)
{
	if (options->task_ids != TASK_IDS_AUTO)
		return options->task_ids == TASK_IDS_AHEAD;
	return options->script && has_line(options->folder, "storm.py", "\npending_taskids = ") &&
	       (has_line(options->folder, options->name, "\nimport storm") ||
		has_line(options->folder, options->name, "\nfrom storm import"));
}

void task_ids_format(gale_buffer *out, const uint32_t *ids, unsigned count)
{
	gale_buffer_add_char(out, '[');
	for (unsigned i = 0; i < count; i++) {
		if (i)
			gale_buffer_add_char(out, ',');
		gale_format_text(out, GALE_U32, &ids[i]);
	}
	gale_buffer_add_string(out, "]" MULTILANG_END);
}

// False unless every emit goes to the same tasks. A rebalance can change that.
static bool predict(gale_task *task, uint32_t **ids, unsigned *count)
{
	bool fixed = !gale_stream_name(task, 1);
	const gale_link *link;
	for (unsigned i = 0; fixed && (link = gale_output_link(task, i)); i++) {
		gale_task_range tasks = gale_tasks_of(task, link->target);
		fixed = tasks.count == 1 || strcmp(link->grouping, "all") == 0;
		for (uint32_t id = tasks.first; id < tasks.first + tasks.count; id++)
			GALE_APPEND(*ids, *count, id);
	}
	return fixed;
}

void task_ids_send_ahead(struct shell *shell)
{
	if (!shell->early || !shell->lockstep || shell->ids_ahead > AHEAD_MAX / 2)
		return;
	GALE_AUTO_FREE uint32_t *ids = NULL;
	unsigned count = 0;
	bool known = predict(shell->task, &ids, &count);
	shell->early = known || shell->options->task_ids == TASK_IDS_AHEAD;
	for (; shell->early && shell->ids_ahead < AHEAD_MAX; shell->ids_ahead++)
		task_ids_format(&shell->outgoing, ids, known ? count : 0);
}
