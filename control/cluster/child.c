// SPDX-License-Identifier: BSD-3-Clause
// Starts a worker process, and deals with its end.
#include "control/cluster/child.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include <gale/memory.h>

#include "control/cluster/files.h"
#include "control/cluster/logs.h"
#include "control/cluster/record.h"

#define FIRST_BACKOFF (100 * GALE_MILLISECOND)
#define LONGEST_BACKOFF (10 * GALE_SECOND)
#define HEALTHY_AFTER (30 * GALE_SECOND)
enum { MOST_CRASHES_ON_FINITE_INPUT = 4 };

static void back_off(struct child *child)
{
	int64_t now = boot_clock();
	child->failures = now - child->started_at > HEALTHY_AFTER ? 1 : child->failures + 1;
	child->due_at = now + gale_backoff(child->failures, FIRST_BACKOFF, LONGEST_BACKOFF);
}

static char *brief_of(const struct child *child, const struct household *household)
{
	const struct supervisor_options *options = household->options;
	json_t *brief = json_pack(
		"{ss ss sI ss si ss ss si ss ss sI si sO}", "zookeeper", options->daemon.zookeeper,
		"key", options->daemon.key_file, "timeout",
		(json_int_t)options->daemon.session_timeout, "host", options->daemon.listen.host,
		"first_port", (int)options->first_port, "machine", household->machine, "home",
		household->home, "supervisor", getpid(), "name", text_at(child->topology, "name"),
		"id", text_at(child->topology, "id"), "generation",
		(json_int_t)integer_at(child->topology, "generation"), "worker", child->worker,
		"offered_cpus", household->offered_cpus);
	char *text = json_dumps(brief, JSON_COMPACT);
	json_decref(brief);
	return text;
}

// Returns 0 or an errno. A group of its own keeps a terminal's Ctrl-C for the supervisor.
static int spawn(struct child *child, const struct household *household)
{
	char *output = worker_path(household->home, child->topology, child->worker, WORKER_OUTPUT);
	char *log = worker_path(household->home, child->topology, child->worker, WORKER_LOG);
	char *brief = brief_of(child, household);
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
				(char *[]){ "gale", "worker", brief, NULL }, environ);
	posix_spawnattr_destroy(&attributes);
	posix_spawn_file_actions_destroy(&files);
	free(brief);
	free(log);
	free(output);
	return fault;
}

void child_start(struct child *child, const struct household *household)
{
	const char *name = text_at(child->topology, "name");
	char *folder = worker_path(household->home, child->topology, child->worker, "");
	child->started_at = boot_clock();
	int fault = make_folder(folder, &child->fault) ? spawn(child, household) : 0;
	if (fault != 0)
		set_error(&child->fault, "cannot start a process: %s", strerror(fault));
	if (child->fault == NULL) {
		say("%s: started worker %u as process %d", name, child->worker, child->pid);
	} else {
		say("%s: worker %u: %s", name, child->worker, child->fault);
		child->pid = 0;
		back_off(child);
	}
	free(folder);
}

static void read_fault(struct child *child, const struct household *household, int status)
{
	char *path = worker_path(household->home, child->topology, child->worker, WORKER_ERROR);
	gale_buffer text = { 0 };
	if (WIFSIGNALED(status))
		set_error(&child->fault, "ended by SIG%s", sigabbrev_np(WTERMSIG(status)) ?: "RT");
	else if (read_file(path, 1 << 16, &text, &child->fault))
		set_error(&child->fault, "%s", gale_buffer_string(&text));
	else
		set_error(&child->fault, "exited with status %d", WEXITSTATUS(status));
	unlink(path);
	gale_buffer_free(&text);
	free(path);
}

void child_reap(struct child *child, const struct household *household)
{
	siginfo_t ended = { 0 };
	if (child->pid == 0 ||
	    waitid(P_PID, child->pid, &ended, WEXITED | WNOHANG | WNOWAIT) != 0 ||
	    ended.si_pid == 0)
		return;
	kill(-child->pid,
	     SIGKILL); // what its components started; until the wait, the id is still its
	int status;
	waitpid(child->pid, &status, 0);
	child->ended_pid = child->pid;
	child->pid = 0;
	if (status != 0) {
		read_fault(child, household, status);
		back_off(child);
	} else {
		child->due_at = boot_clock() + FIRST_BACKOFF;
	}
	say("%s: worker %u: %s", text_at(child->topology, "name"), child->worker,
	    child->fault != NULL ? child->fault : "ended");
}

static store_result record_fault(const struct child *child, struct store *store,
				 const json_t *topology, const json_t *members)
{
	const json_t *earlier = member_of(members, "fault", child->worker);
	json_t *fault =
		json_pack("{sI so}", "restarts", (json_int_t)integer_at(earlier, "restarts") + 1,
			  "error", lenient_string(child->fault));
	char name[MEMBER_NAME_SIZE];
	store_result result = earlier != NULL
				      ? record_amend(store, earlier, fault, NULL)
				      : store_create(store, text_at(topology, "_path"),
						     member_name(name, "fault", child->worker),
						     fault, STORE_LASTING, topology);
	if (result == STORE_OK && !topology_is_live(topology) && !topology_has_ended(topology) &&
	    integer_at(earlier, "restarts") + 1 >= MOST_CRASHES_ON_FINITE_INPUT)
		topology_fail(store, topology, child->worker, child->fault);
	return result;
}

bool child_report(struct child *child, const struct household *household, struct store *store)
{
	if (child->ended_pid == 0 && child->fault == NULL)
		return true;
	json_t *topology = store_get(store, STORE_TOPOLOGIES, text_at(child->topology, "name"));
	json_t *members = topology != NULL ? topology_members(store, child->topology) : NULL;
	bool reported = members != NULL;
	if (reported && text_is(topology, "id", text_at(child->topology, "id"))) {
		const json_t *lock = member_of(members, "worker", child->worker);
		if (text_is(lock, "machine", household->machine) &&
		    integer_at(lock, "pid") == child->ended_pid)
			reported = store_delete(store, lock, NULL) == STORE_OK;
		if (reported && child->fault != NULL)
			reported = record_fault(child, store, topology, members) == STORE_OK;
	}
	if (reported) {
		free(child->fault);
		child->fault = NULL;
		child->ended_pid = 0;
	}
	json_decref(members);
	json_decref(topology);
	return reported;
}

void child_free(struct child *child)
{
	json_decref(child->topology);
	free(child->fault);
}
