// SPDX-License-Identifier: BSD-3-Clause
// Reads and writes the file `delivered`: a line with its version, and a line for each sink's name.
#include "control/worker/checkpoint/delivered.h"

#include <errno.h>
#include <unistd.h>

#include <gale/file.h>

#include "dataplane/base/log.h"
#include "dataplane/runtime/engine.h"
#include "dataplane/runtime/stores/stores.h"

#define HEADER "version 1\n"

enum { FILE_BYTES_MAX = 1 << 20 };

static char *path_in(const struct checkpoint_folder *folder)
{
	return gale_sprintf("%s/delivered", folder->path);
}

// The removal becomes durable with this run's first checkpoint.
char *delivered_take(const struct engine *engine, const struct checkpoint_folder *folder)
{
	GALE_AUTO_FREE char *path = path_in(folder);
	GALE_AUTO_BUFFER gale_buffer text = { 0 };
	const int error = gale_read_file(path, FILE_BYTES_MAX, &text);
	if (error == ENOENT)
		return NULL;
	if (error || (unlink(path) && errno != ENOENT))
		return gale_sprintf("cannot use %s: %s", path, strerror(error ?: errno));
	if (folder->drafts || strncmp(gale_buffer_string(&text), HEADER, strlen(HEADER)) != 0)
		return NULL;
	for (uint32_t id = 1; id < engine->task_limit; id++) {
		const gale_task *task = engine->tasks[id];
		if (!task)
			continue;
		GALE_AUTO_FREE char *line = gale_sprintf("\n%s\n", task->component->name);
		task->stores->delivered_before = task->stores->restored && strstr(text.data, line);
	}
	return NULL;
}

static bool has_delivered(const struct engine *engine, const struct component *component)
{
	for (uint32_t id = 1; id < engine->task_limit; id++) {
		const gale_task *task = engine->tasks[id];
		if (task && task->component == component && !task->replaced &&
		    !atomic_load(&task->stores->delivered))
			return false;
	}
	return first_local_task(engine, component);
}

void delivered_write(const struct engine *engine, const struct checkpoint_folder *folder)
{
	if (folder->drafts)
		return;
	const struct graph *graph = engine->graph;
	GALE_AUTO_BUFFER gale_buffer text = { 0 };
	gale_buffer_add_string(&text, HEADER);
	for (unsigned c = 0; c < graph->component_count; c++)
		if (has_delivered(engine, graph->components[c]))
			gale_buffer_printf(&text, "%s\n", graph->components[c]->name);
	GALE_AUTO_FREE char *path = path_in(folder);
	const int error =
		text.size > strlen(HEADER) ? gale_replace_file(path, text.data, text.size) : 0;
	if (error)
		log_message("cannot write %s: %s; another run would send the last results again",
			    path, strerror(error));
}
