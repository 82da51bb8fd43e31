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

// Leaves the file alone if `before`, which may be NULL, says that it has those names already.
static int write_names(const struct engine *engine, const char *path, const char *before)
{
	const struct graph *graph = engine->graph;
	GALE_AUTO_BUFFER gale_buffer text = { 0 };
	gale_buffer_add_string(&text, HEADER);
	for (unsigned c = 0; c < graph->component_count; c++)
		if (has_delivered(engine, graph->components[c]))
			gale_buffer_printf(&text, "%s\n", graph->components[c]->name);
	if (before && strcmp(before, gale_buffer_string(&text)) == 0)
		return 0;
	if (text.size > strlen(HEADER))
		return gale_replace_file(path, text.data, text.size);
	return unlink(path) && errno != ENOENT ? errno : 0;
}

char *delivered_read(const struct engine *engine, const struct checkpoint_folder *folder)
{
	GALE_AUTO_FREE char *path = path_in(folder);
	GALE_AUTO_BUFFER gale_buffer text = { 0 };
	int error = folder->drafts ? ENOENT : gale_read_file(path, FILE_BYTES_MAX, &text);
	if (error == ENOENT)
		return NULL;
	if (!error && strncmp(gale_buffer_string(&text), HEADER, strlen(HEADER)) != 0)
		return gale_sprintf("%s is damaged, or from a later version of Gale", path);
	for (uint32_t id = 1; !error && id < engine->task_limit; id++) {
		const gale_task *task = engine->tasks[id];
		if (!task)
			continue;
		GALE_AUTO_FREE char *line = gale_sprintf("\n%s\n", task->component->name);
		task->stores->delivered_before = task->stores->restored && strstr(text.data, line);
		atomic_store(&task->stores->delivered, task->stores->delivered_before);
	}
	// A sink that starts afresh has to leave the file before its first checkpoint.
	error = error ?: write_names(engine, path, text.data);
	return error ? gale_sprintf("cannot use %s: %s", path, strerror(error)) : NULL;
}

void delivered_write(const struct engine *engine, const struct checkpoint_folder *folder)
{
	GALE_AUTO_FREE char *path = path_in(folder);
	const int error = folder->drafts ? 0 : write_names(engine, path, NULL);
	if (error)
		log_message("cannot write %s: %s; another run would send the last results again",
			    path, strerror(error));
}
