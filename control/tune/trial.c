// SPDX-License-Identifier: BSD-3-Clause
// A trial's child process: standard streams go nowhere, and sinks that act outside only discard.
#include "control/tune/trial.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "control/observe/client.h"
#include "control/observe/observer.h"
#include "control/run/run.h"
#include "dataplane/base/memory.h"

static unsigned discard(gale_task *task, const void *rows, unsigned count)
{
	(void)task, (void)rows;
	return count;
}

GALE_BOLT(discard, .execute = discard);

gale_topology *trial_load(const struct tune_request *request, const json_t *placement,
			  const struct machine *machine)
{
	gale_topology *topology = request->load(request->context);
	if (machine) {
		topology->machine.count = machine->count;
		topology->machine.cpus = memcpy(gale_alloc(machine->count, sizeof(struct cpu)),
						machine->cpus, machine->count * sizeof(struct cpu));
	}
	topology->placement = json_deep_copy(placement);
	gale_check(topology);
	return topology;
}

static bool has_subscribers(const struct component *component)
{
	for (unsigned i = 0; i < component->output_count; i++)
		if (component->outputs[i].subscriber_count)
			return true;
	return false;
}

bool trial_is_possible(gale_topology *topology)
{
	for (unsigned i = 0; i < topology->graph.component_count; i++) {
		const struct component *component = topology->graph.components[i];
		if (!(component->traits & GALE_EXTERNAL))
			continue;
		if (is_spout(component))
			return gale_refuse(node_of(component), NULL,
					   "trials would consume its input; tune the topology on a "
					   "recording in a file instead");
		if (has_subscribers(component))
			return gale_refuse(node_of(component), NULL,
					   "it acts outside Gale, so trials cannot run it, and "
					   "other components need its output");
	}
	return true;
}

static void disarm(gale_topology *topology, int64_t duration)
{
	for (unsigned i = 0; i < topology->graph.component_count; i++)
		if (topology->graph.components[i]->traits & GALE_EXTERNAL)
			topology->graph.components[i]->type = &discard_bolt;
	struct settings *settings = &topology->settings;
	settings->http = settings->stats = NULL;
	settings->exact_name = false;
	settings->duration = duration;
	topology->graph.name = "tune-trial";
}

static json_t *measure(gale_topology *topology, int64_t duration)
{
	// Traits can depend on the placement, so each trial looks again.
	if (gale_error(topology) || !trial_is_possible(topology))
		return reply_failure("%s", gale_error(topology));
	disarm(topology, duration);
	gale_worker *worker = run_start(topology);
	if (!run_wait(worker))
		return reply_failure("%s", gale_error(topology));
	return observer_handle(worker->observer, json_pack("{ss}", "verb", "stats"));
}

// The process ends without releasing anything, which would only take time.
_Noreturn static void run_child(const struct tune_request *request, const json_t *placement,
				const struct machine *machine, int result_fd)
{
	prctl(PR_SET_PDEATHSIG, SIGTERM);
	const int nowhere = open("/dev/null", O_RDWR);
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (dup2(nowhere, fd) < 0)
			_exit(EXIT_FAILURE);
	json_t *stats = measure(trial_load(request, placement, machine), request->trial_ns);
	char *text = json_dumps(stats, JSON_COMPACT);
	_exit(dprintf(result_fd, "%s", text) < 0);
}

json_t *trial_run(const struct tune_request *request, const json_t *placement,
		  const struct machine *machine)
{
	const int result_fd = memfd_create("gale-trial", MFD_CLOEXEC);
	FILE *result = result_fd < 0 ? NULL : fdopen(result_fd, "r");
	fflush(NULL);
	const pid_t child = result ? fork() : -1;
	if (child == 0)
		run_child(request, placement, machine, result_fd);

	json_t *stats;
	int status = 0;
	if (child < 0 || TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0) {
		stats = reply_failure("cannot run a process: %s", strerror(errno));
	} else if (WIFSIGNALED(status)) {
		stats = reply_failure("its process died: %s", strsignal(WTERMSIG(status)));
	} else {
		rewind(result);
		stats = json_loadf(result, 0, NULL) ?: reply_failure("its process gave up");
	}
	if (result)
		fclose(result);
	return stats;
}
