// SPDX-License-Identifier: BSD-3-Clause
// Starts a worker process, and deals with its end.
#include "control/cluster/child.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <gale/net.h>

#include "control/cluster/logs.h"
#include "control/cluster/record.h"

#define FIRST_BACKOFF (100 * GALE_MILLISECOND)
#define LONGEST_BACKOFF (10 * GALE_SECOND)
#define HEALTHY_AFTER (30 * GALE_SECOND)
enum { MAX_CRASHES_ON_FINITE_INPUT = 4 };

static void back_off(struct supervisor_child *child)
{
	int64_t now = boot_clock();
	child->failures = now - child->started_at > HEALTHY_AFTER ? 1 : child->failures + 1;
	child->restart_at = now + gale_backoff(child->failures, FIRST_BACKOFF, LONGEST_BACKOFF);
}

static char *child_path(const struct supervisor_child *child, const char *file)
{
	return worker_path(text_at(child->config, "home"), child->topology, child->worker, file);
}

static char *dump_config(const struct supervisor_child *child)
{
	json_auto_t *config = json_pack("{ss ss sI si}", "name", text_at(child->topology, "name"),
					"id", text_at(child->topology, "id"), "generation",
					(json_int_t)integer_at(child->topology, "generation"),
					"worker", child->worker);
	json_object_update(config, (json_t *)child->config);
	return json_dumps(config, JSON_COMPACT);
}

// Returns 0 or an errno. The worker gets its own process group, so that a terminal's Ctrl-C reaches
// only the supervisor.
static int spawn(struct supervisor_child *child)
{
	GALE_AUTO_FREE char *output = child_path(child, WORKER_OUTPUT);
	GALE_AUTO_FREE char *log = child_path(child, WORKER_LOG);
	GALE_AUTO_FREE char *config = dump_config(child);
	posix_spawn_file_actions_t files;
	posix_spawn_file_actions_init(&files);
	posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
	posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, output,
					 O_WRONLY | O_CREAT | O_APPEND, 0600);
	posix_spawn_file_actions_addopen(&files, STDERR_FILENO, log, O_WRONLY | O_CREAT | O_APPEND,
					 0600);
	posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);
	posix_spawnattr_t attributes;
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);

	int fault = posix_spawn(&child->pid, "/proc/self/exe", &files, &attributes,
				(char *[]){ "gale", "worker", config, NULL }, environ);
	posix_spawnattr_destroy(&attributes);
	posix_spawn_file_actions_destroy(&files);
	return fault;
}

void child_start(struct supervisor_child *child)
{
	const char *name = text_at(child->topology, "name");
	GALE_AUTO_FREE char *folder = child_path(child, "");
	child->started_at = boot_clock();
	child->generation = integer_at(child->topology, "generation");
	int fault = make_folder(folder, &child->fault) ? spawn(child) : 0;
	if (fault != 0)
		set_error(&child->fault, "cannot start a process: %s", strerror(fault));
	if (child->fault == NULL) {
		log_line("%s: started worker %u as process %d", name, child->worker, child->pid);
	} else {
		log_line("%s: worker %u: %s", name, child->worker, child->fault);
		child->pid = 0;
		back_off(child);
	}
}

static void read_fault(struct supervisor_child *child, int status)
{
	GALE_AUTO_FREE char *path = child_path(child, WORKER_ERROR);
	GALE_AUTO_BUFFER gale_buffer text = { 0 };
	if (WIFSIGNALED(status))
		set_error(&child->fault, "ended by SIG%s", sigabbrev_np(WTERMSIG(status)) ?: "RT");
	else if (read_file(path, 1 << 16, &text, &child->fault))
		set_error(&child->fault, "%s", gale_buffer_string(&text));
	else
		set_error(&child->fault, "exited with status %d", WEXITSTATUS(status));
	unlink(path);
}

void child_reap(struct supervisor_child *child)
{
	siginfo_t ended = { 0 };
	if (child->pid == 0 ||
	    waitid(P_PID, child->pid, &ended, WEXITED | WNOHANG | WNOWAIT) != 0 ||
	    ended.si_pid == 0)
		return;
	// This ends what the worker's components started. The id cannot be reused until the wait.
	kill(-child->pid, SIGKILL);
	int status;
	waitpid(child->pid, &status, 0);
	child->ended_pid = child->pid;
	child->pid = 0;
	if (status != 0) {
		read_fault(child, status);
		back_off(child);
	} else {
		child->restart_at = boot_clock() + FIRST_BACKOFF;
	}
	log_line("%s: worker %u: %s", text_at(child->topology, "name"), child->worker,
		 child->fault != NULL ? child->fault : "ended");
}

static store_result record_fault(const struct supervisor_child *child, struct store *store,
				 const json_t *topology, const json_t *members)
{
	const json_t *earlier = member_of(members, "fault", child->worker);
	json_t *fault = json_pack(
		"{sI so sI}", "restarts", (json_int_t)integer_at(earlier, "restarts") + 1, "error",
		lenient_string(child->fault), "generation", (json_int_t)child->generation);
	store_result result = earlier != NULL
				      ? record_amend(store, earlier, fault, NULL)
				      : member_create(store, topology, "fault", child->worker,
						      fault, STORE_PERSISTENT);
	if (result == STORE_OK && !topology_is_live(topology) && !topology_has_ended(topology) &&
	    integer_at(earlier, "restarts") + 1 >= MAX_CRASHES_ON_FINITE_INPUT)
		topology_fail(store, topology, child->worker, child->fault);
	return result;
}

bool child_report(struct supervisor_child *child, struct store *store)
{
	if (child->ended_pid == 0 && child->fault == NULL)
		return true;
	json_auto_t *topology =
		store_get(store, STORE_TOPOLOGIES, text_at(child->topology, "name"));
	json_auto_t *members = topology != NULL ? topology_members(store, child->topology) : NULL;
	if (members == NULL)
		return false;
	if (text_is(topology, "id", text_at(child->topology, "id"))) {
		const json_t *lock = member_of(members, "worker", child->worker);
		if (text_is(lock, "machine", text_at(child->config, "machine")) &&
		    integer_at(lock, "pid") == child->ended_pid &&
		    store_delete(store, lock, NULL) != STORE_OK)
			return false;
		if (child->fault != NULL &&
		    record_fault(child, store, topology, members) != STORE_OK)
			return false;
	}
	free(child->fault);
	child->fault = NULL;
	child->ended_pid = 0;
	return true;
}

void child_free(struct supervisor_child *child)
{
	json_decref(child->topology);
	free(child->fault);
}
