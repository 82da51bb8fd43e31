// SPDX-License-Identifier: BSD-3-Clause
// In a trial's child process, the standard streams are /dev/null, and sinks that write or send are
// replaced with one that discards.
#include "control/tune/trial.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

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
			return gale_refuse(
				node_of(component), NULL,
				"trials would consume its input; tune the topology on a "
				"recording in a file, or run it and give `gale tune` its name");
		if (has_subscribers(component))
			return gale_refuse(node_of(component), NULL,
					   "it acts outside Gale, so trials cannot run it, and "
					   "other components need its output");
	}
	return true;
}

static void isolate(gale_topology *topology, int64_t duration)
{
	for (unsigned i = 0; i < topology->graph.component_count; i++)
		if (topology->graph.components[i]->traits & GALE_EXTERNAL)
			topology->graph.components[i]->type = &discard_bolt;
	struct settings *settings = &topology->settings;
	settings->http = settings->stats = settings->state = NULL;
	settings->exact_name = settings->auto_pin = false;
	settings->duration = duration;
	topology->graph.name = "tune-trial";
}

static void summarize(struct trial *trial, const struct snapshot *snapshot)
{
	const struct graph *graph = &trial->topology->graph;
	trial->tuples = snapshot->period[WHOLE_RUN].counts.tuples;
	trial->seconds = fmax(snapshot->seconds, 1e-9);
	// A window hides the delay of its inputs from the sinks, so the lcores' latency counts too.
	trial->p999_ns = snapshot->period[WHOLE_RUN].arrival_to_sink_ns.p999;
	SNAPSHOT_FOREACH(lcore, snapshot->lcores) {
		trial->busiest = fmax(trial->busiest, lcore->period[WHOLE_RUN].busy);
		trial->p999_ns = fmax(trial->p999_ns, lcore->period[WHOLE_RUN].latency_ns.p999);
	}

	uint32_t id = 0; // the tasks are listed by id, which has no gaps without a rebalance
	double waits = 0, services = 0;
	SNAPSHOT_FOREACH(task, snapshot->tasks) {
		const struct snapshot_period *run = &task->period[WHOLE_RUN];
		trial->work_ns[++id] = run->counts.busy_ns / trial->tuples;
		trial->queue_wait_ns += run->queue_wait_ns.sum;
		waits += run->queue_wait_ns.count;
		trial->service_ns += run->service_ns.sum;
		services += run->service_ns.count;
	}
	trial->queue_wait_ns /= fmax(waits, 1);
	trial->service_ns /= fmax(services, 1);

	SNAPSHOT_FOREACH(edge, snapshot->edges) {
		const struct component *target = graph_find(graph, edge->to);
		for (unsigned i = 0; i < target->input_count; i++) {
			const struct subscription *input = target->inputs[i];
			if (strcmp(edge->from, input->source->name) == 0 &&
			    strcmp(edge->stream, input->link.stream) == 0)
				trial->traffic[input->number] =
					edge->period[WHOLE_RUN].counts.tuples / trial->tuples;
		}
	}
}

// The process ends without releasing anything, which would only take time.
_Noreturn static void run_child(struct trial *trial, int64_t duration)
{
	prctl(PR_SET_PDEATHSIG, SIGTERM);
	const int nowhere = open("/dev/null", O_RDWR);
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (dup2(nowhere, fd) < 0)
			_exit(EXIT_FAILURE);
	isolate(trial->topology, duration);
	gale_worker *worker = run_start(trial->topology);
	if (run_wait(worker))
		summarize(trial, observer_snapshot(worker->observer, false));
	else
		snprintf(trial->error, sizeof trial->error, "%s", gale_error(trial->topology));
	_exit(EXIT_SUCCESS);
}

// Returns NULL, or why the trial failed, on the heap.
static char *run_in_child(struct trial *trial, int64_t duration)
{
	// Traits can depend on the placement, so each trial checks them again.
	if (gale_error(trial->topology) || !trial_is_possible(trial->topology))
		return gale_strdup(gale_error(trial->topology));
	fflush(NULL);
	const pid_t child = fork();
	if (child == 0)
		run_child(trial, duration);
	int status = 0;
	if (child < 0 || TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0)
		return gale_sprintf("cannot run a process: %s", strerror(errno));
	if (WIFSIGNALED(status))
		return gale_sprintf("its process died: %s", strsignal(WTERMSIG(status)));
	if (WEXITSTATUS(status))
		return gale_sprintf("its process exited with status %d", WEXITSTATUS(status));
	if (trial->error[0])
		return gale_strdup(trial->error);
	return trial->tuples ? NULL
			     : gale_strdup("no tuple was emitted; its input must be in a file");
}

static size_t trial_size(const gale_topology *topology)
{
	return sizeof(struct trial) + topology->subscription_count * sizeof(double);
}

struct trial *trial_run(const struct tune_request *request, const json_t *placement,
			const struct machine *machine, char **error)
{
	gale_topology *topology = trial_load(request, placement, machine);
	struct trial *trial = mmap(NULL, trial_size(topology), PROT_READ | PROT_WRITE,
				   MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (trial == MAP_FAILED) {
		*error = gale_sprintf("cannot map memory: %s", strerror(errno));
		gale_topology_free(topology);
		return NULL;
	}
	trial->topology = topology;
	*error = run_in_child(trial, request->trial_ns);
	if (*error == NULL)
		return trial;
	trial_free(trial);
	return NULL;
}

void trial_free(struct trial *trial)
{
	if (trial == NULL)
		return;
	gale_topology *topology = trial->topology;
	munmap(trial, trial_size(topology));
	gale_topology_free(topology);
}
