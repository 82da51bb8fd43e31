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

#include "control/observe/fields.h"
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

static void isolate(gale_topology *topology, int64_t duration)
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

static double mean_of(const json_t *stats, const char *histogram)
{
	double sum = 0, count = 0;
	json_t *task;
	size_t i;
	json_array_foreach(member(stats, "tasks"), i, task) {
		sum += number_at(member(task, histogram), "sum");
		count += number_at(member(task, histogram), "count");
	}
	return sum / fmax(count, 1);
}

static void summarize(struct trial *trial, gale_worker *worker)
{
	json_t *stats = observer_handle(worker->observer, json_pack("{ss}", "verb", "stats")),
	       *item;
	size_t i;
	trial->tuples = number_at(stats, "tuples");
	trial->seconds = fmax(number_at(stats, "seconds"), 1e-9);
	trial->p999_ns = number_at(member(stats, "arrival_to_sink_ns"), "p999");
	json_array_foreach(member(stats, "lcores"), i, item) {
		trial->busiest = fmax(trial->busiest, number_at(item, "busy"));
		trial->p999_ns =
			fmax(trial->p999_ns, number_at(member(item, "latency_ns"), "p999"));
	}
	trial->queue_wait_ns = mean_of(stats, "queue_wait_ns");
	trial->service_ns = mean_of(stats, "service_ns");
	json_array_foreach(member(stats, "tasks"), i, item)
		trial->work_ns[i + 1] = number_at(item, "busy_ns") / trial->tuples;
	json_array_foreach(member(stats, "edges"), i, item) {
		const struct component *to =
			graph_find(&trial->topology->graph, json_string_value(member(item, "to")));
		for (unsigned n = 0; n < to->input_count; n++)
			if (text_is(item, "from", to->inputs[n]->source->name) &&
			    text_is(item, "stream", to->inputs[n]->link.stream))
				trial->traffic[to->inputs[n]->number] =
					number_at(item, "tuples") / trial->tuples;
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
		summarize(trial, worker);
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
