// SPDX-License-Identifier: BSD-3-Clause
// Starts EAL, and keeps its log and its folders out of the user's way.
#include "control/worker/eal.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_log.h>

#include "control/worker/eal_arguments.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/memory.h"
#include "dataplane/base/thread.h"
#include "dataplane/port/pci.h"

static struct {
	pthread_mutex_t lock;
	pthread_t thread;
	bool started, joined;
	atomic_bool ready;
	struct eal_arguments arguments;
	char log[4096];
	char *failure;
} eal = { .lock = PTHREAD_MUTEX_INITIALIZER };

static _Thread_local bool needs_no_drivers;

bool eal_thread_needs_no_drivers(void)
{
	return needs_no_drivers;
}

// EAL makes these even when told to share nothing. One that another process uses is not empty.
static void remove_runtime_folders(void)
{
	char *folder = gale_strdup(rte_eal_get_runtime_dir());
	if (rmdir(folder) == 0)
		rmdir(dirname(folder));
	free(folder);
}

static void *initialise(void *unused)
{
	// What drivers say matters to whoever named a device or gave arguments, and to no one else.
	const struct eal_arguments *arguments = &eal.arguments;
	const bool heard = arguments->with_devices || arguments->from_user;
	rte_openlog_stream(heard ? stderr : fmemopen(eal.log, sizeof eal.log - 1, "w"));
	const char *advice = arguments->from_user ? "check the eal setting"
			     : heard              ? "check the ports' device strings"
						  : eal.log;
	sigset_t urgent; // see join_early
	sigemptyset(&urgent);
	sigaddset(&urgent, SIGURG);
	pthread_sigmask(SIG_UNBLOCK, &urgent, NULL);
	needs_no_drivers = !heard;
	// It reorders the array that it is given.
	char **words = gale_alloc(arguments->count + 1, sizeof *words);
	memcpy(words, arguments->words, arguments->count * sizeof *words);
	if (rte_eal_init((int)arguments->count, words) < 0)
		eal.failure = gale_sprintf("DPDK did not start: %s; %.*s", rte_strerror(rte_errno),
					   (int)strcspn(advice, "\n"), advice);
	free(words);
	remove_runtime_folders();
	atomic_store(&eal.ready, !eal.failure);
	return unused;
}

static void start_thread(void)
{
	const int error = thread_start(&eal.thread, "gale-eal", NULL, initialise, NULL);
	if (error)
		eal.failure = gale_sprintf("DPDK did not start: %s", strerror(error));
	eal.joined = error;
}

// Given a bad argument, EAL prints its usage where the results go.
static void start_without_stdout(void)
{
	fflush(stdout);
	const int results = dup(STDOUT_FILENO), nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
	dup2(nowhere, STDOUT_FILENO);
	start_thread();
	if (!eal.joined)
		pthread_join(eal.thread, NULL);
	eal.joined = true;
	fflush(stdout);
	dup2(results, STDOUT_FILENO);
	close(results);
	close(nowhere);
}

const char *eal_start(const gale_topology *topology, const struct share *share)
{
	pthread_mutex_lock(&eal.lock);
	if (!eal.started) {
		eal.started = true;
		eal.arguments = eal_arguments(topology, share, hugepages_free(-1) > 0);
		(eal.arguments.from_user ? start_without_stdout : start_thread)();
	}
	const char *failure = eal.arguments.from_user ? eal.failure : NULL;
	pthread_mutex_unlock(&eal.lock);
	return failure;
}

bool eal_ready(void)
{
	return atomic_load(&eal.ready);
}

static void do_nothing(int number)
{
	(void)number;
}

// EAL divides by the time that its sleep really took, so a signal may cut that short. The rate is
// then less exact, which matters only to drivers; Gale has its own clock.
static void join_early(void)
{
	const struct sigaction interrupt = { .sa_handler = do_nothing, .sa_flags = SA_RESTART };
	struct sigaction before;
	sigaction(SIGURG, &interrupt, &before);
	for (int error = ETIMEDOUT; error == ETIMEDOUT;) {
		const struct timespec soon = gale_timespec(gale_now().ns + 2 * GALE_MILLISECOND);
		error = pthread_timedjoin_np(eal.thread, NULL, &soon);
		if (error == ETIMEDOUT)
			pthread_kill(eal.thread, SIGURG);
	}
	sigaction(SIGURG, &before, NULL);
}

const char *eal_wait(void)
{
	pthread_mutex_lock(&eal.lock);
	if (eal.started && !eal.joined && eal.arguments.with_devices)
		pthread_join(eal.thread, NULL);
	else if (eal.started && !eal.joined)
		join_early();
	eal.joined = eal.started;
	pthread_mutex_unlock(&eal.lock);
	return eal.failure;
}
