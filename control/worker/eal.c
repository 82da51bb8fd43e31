// SPDX-License-Identifier: BSD-3-Clause
// Writes EAL's arguments, and keeps its log and its folders out of the user's way.
#include "control/worker/eal.h"

#include <libgen.h>
#include <stdio.h>
#include <unistd.h>

#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_log.h>

#include "dataplane/base/memory.h"
#include "dataplane/base/thread.h"

static struct {
	pthread_mutex_t lock;
	pthread_t thread;
	bool started, joined;
	atomic_bool ready;
	char **arguments;
	int argument_count;
	char log[4096];
	char *failure;
} eal = { .lock = PTHREAD_MUTEX_INITIALIZER };

static void add_argument(char *argument)
{
	GALE_APPEND(eal.arguments, eal.argument_count, argument);
}

static void write_arguments(const gale_topology *topology)
{
	static const char *const fixed[] = {
		"gale",     "--no-huge",      "--no-shconf",
		"--no-pci", "--no-telemetry", "--log-level=*:error",
	};
	for (size_t i = 0; i < GALE_COUNT(fixed); i++)
		add_argument(gale_strdup(fixed[i]));
	add_argument(gale_sprintf("--file-prefix=gale-%d", getpid()));
	// EAL's main lcore is only this thread, which it would otherwise pin outside the affinity.
	int cpu = topology->machine.cpus[topology->machine.count - 1].id;
	add_argument(gale_sprintf("--lcores=0@%d", cpu));
	for (size_t i = 0; i < topology->settings.eal.count; i++)
		add_argument(gale_strdup(topology->settings.eal.items[i]));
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
	FILE *log = fmemopen(eal.log, sizeof eal.log - 1, "w");
	rte_openlog_stream(log);
	// It reorders the array that it is given.
	char **arguments = gale_alloc(eal.argument_count + 1, sizeof *arguments);
	memcpy(arguments, eal.arguments, eal.argument_count * sizeof *arguments);
	if (rte_eal_init(eal.argument_count, arguments) < 0)
		eal.failure = gale_sprintf("DPDK did not start: %s: %.*s", rte_strerror(rte_errno),
					   (int)strcspn(eal.log, "\n"), eal.log);
	free(arguments);
	remove_runtime_folders();
	atomic_store(&eal.ready, !eal.failure);
	return unused;
}

void eal_start(const gale_topology *topology)
{
	pthread_mutex_lock(&eal.lock);
	if (!eal.started) {
		eal.started = true;
		write_arguments(topology);
		const int error = thread_start(&eal.thread, "gale-eal", NULL, initialise, NULL);
		if (error)
			eal.failure = gale_sprintf("DPDK did not start: %s", strerror(error));
		eal.joined = error;
	}
	pthread_mutex_unlock(&eal.lock);
}

bool eal_ready(void)
{
	return atomic_load(&eal.ready);
}

const char *eal_wait(void)
{
	pthread_mutex_lock(&eal.lock);
	if (eal.started && !eal.joined)
		pthread_join(eal.thread, NULL);
	eal.joined = eal.started;
	pthread_mutex_unlock(&eal.lock);
	return eal.failure;
}
