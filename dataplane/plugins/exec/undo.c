// SPDX-License-Identifier: BSD-3-Clause
// With `undo`, a command is in force from a key's raised row to its cleared one. This file keeps
// those keys, and sees that each command that was begun is undone, however the run ends.
#include <inttypes.h>

#include <gale/memory.h>

#include "exec.h"

// Beyond the limit, this many raised keys can wait for their turn.
enum { MAX_WAITING = 4096 };

static struct exec_action *find(const struct exec *exec, gale_text key)
{
	struct exec_action *action;
	TAILQ_FOREACH(action, &exec->actions, link)
		if (action->key_size == key.size &&
		    memcmp(action->request, key.data, key.size) == 0)
			break;
	return action;
}

static void forget(struct exec *exec, struct exec_action *action)
{
	if (action->begun)
		gale_process_end(&action->standby);
	exec->begun_count -= action->begun;
	exec->action_count--;
	TAILQ_REMOVE(&exec->actions, action, link);
	free(action->command);
	free(action->undo);
	free(action);
}

// The standby comes first, so that there is no moment at which a kill would leave the command in
// force.
static bool begin(struct exec *exec, struct exec_action *action)
{
	const int error = gale_process_standby(&action->standby, action->undo);
	if (error != 0) {
		gale_process_end(&action->standby);
		gale_warn(exec->task, "cannot start a process: %s", strerror(error));
		return false;
	}
	exec->begun_count++;
	return action->begun = true;
}

// Runs what a key is owed, if anything. It may free the action.
static bool settle(struct exec *exec, gale_io *io, struct exec_action *action)
{
	bool good = true;
	if (!action->raised) {
		action->done = false;
		good = !action->begun || exec_run(exec, io, action->undo, false);
		if (good)
			forget(exec, action);
	} else if (!action->done && (action->begun || exec->begun_count < exec->options->limit)) {
		good = action->done = (action->begun || begin(exec, action)) &&
				      exec_run(exec, io, action->command, false);
	}
	if (!good)
		atomic_store(&exec->behind, true);
	gale_note(exec->task, "state", "%" PRId64 " in force, %" PRId64 " waiting",
		  exec->begun_count, exec->action_count - exec->begun_count);
	return good;
}

// At a stop, a key that still waits would be undone as soon as it was begun.
static void start_waiting(struct exec *exec, gale_io *io)
{
	struct exec_action *action;
	TAILQ_FOREACH(action, &exec->actions, link)
		// NOLINTNEXTLINE(clang-analyzer-unix.Malloc): a freed action has left the list
		if (!action->begun && exec->begun_count < exec->options->limit &&
		    !gale_stop_requested(exec->task))
			settle(exec, io, action);
}

bool undo_raise(struct exec *exec, gale_io *io, gale_text request)
{
	const char *key_end = rawmemchr(request.data, '\n');
	const gale_text key = { request.data, (size_t)(key_end + 1 - request.data) };
	struct exec_action *action = find(exec, key);
	if (action == NULL && exec->begun_count >= exec->options->limit) {
		const bool waits = exec->action_count - exec->begun_count < MAX_WAITING;
		gale_count(exec->held_back, 1);
		gale_warn(exec->task, "the limit of %" PRId64 " in force is reached, so %.*s %s",
			  exec->options->limit, (int)key.size - 1, key.data,
			  waits ? "waits" : "is left out");
		if (!waits) {
			gale_fault(exec->task, "over %d keys waited for the limit", MAX_WAITING);
			return false;
		}
	}
	if (action == NULL) {
		action = gale_alloc(1, sizeof *action + request.size);
		action->key_size = key.size;
		const char *at =
			(char *)memcpy(action->request, request.data, request.size) + key.size;
		action->command = arguments_read(&at);
		action->undo = arguments_read(&at);
		TAILQ_INSERT_TAIL(&exec->actions, action, link);
		exec->action_count++;
	}
	action->raised = true;
	return settle(exec, io, action);
}

bool undo_clear(struct exec *exec, gale_io *io, gale_text key)
{
	struct exec_action *action = find(exec, key);
	if (action == NULL)
		return true;
	action->raised = false;
	const bool good = settle(exec, io, action);
	start_waiting(exec, io);
	return good;
}

void undo_catch_up(struct exec *exec, gale_io *io)
{
	for (struct exec_action *action = TAILQ_FIRST(&exec->actions), *next;
	     action != NULL && !gale_io_stopping(io) && !gale_stop_requested(exec->task);
	     action = next) {
		next = TAILQ_NEXT(action, link);
		if (action->begun)
			settle(exec, io, action);
	}
	start_waiting(exec, io);
}

void undo_all(gale_io *io, void *argument)
{
	struct exec *exec = argument;
	(void)io;
	exec->failing = false;
	for (struct exec_action *action = TAILQ_FIRST(&exec->actions), *next; action;
	     action = next) {
		next = TAILQ_NEXT(action, link);
		if (action->begun)
			exec_run(exec, NULL, action->undo, false);
		forget(exec, action);
	}
}
