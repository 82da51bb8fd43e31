// SPDX-License-Identifier: BSD-3-Clause
// Moves a sink of the relay to and fro at full load, and prints each pause in nanoseconds.
#include <inttypes.h>
#include <stdio.h>

#include "control/worker/worker.h"

enum { MOVES = 1000 };

int main(void)
{
	gale_topology *topology = gale_topology_new("moves");
	gale_set(gale_add_named(topology, "numbers", "relay_numbers"), "tuples", "1e15");
	GALE_FROM(gale_add_named(topology, "sink", "relay_sum"), "numbers", .fields = "key");
	gale_worker *worker = gale_start(topology);
	if (!worker) {
		fprintf(stderr, "%s\n", gale_error(topology));
		return EXIT_FAILURE;
	}

	const struct engine *engine = &worker->engine;
	const gale_task *sink = component_task(engine, graph_find(engine->graph, "sink"), 0);
	char *refusal = NULL;
	for (unsigned i = 1; i <= MOVES && !refusal; i++) {
		refusal = worker_move(worker, "sink", topology->cpus[i % topology->cpu_count]);
		printf("%" PRId64 "\n", sink->move_pause);
	}
	gale_stop(worker);
	const bool succeeded = gale_wait(worker) && !refusal;
	if (!succeeded)
		fprintf(stderr, "%s\n", refusal ?: gale_error(topology));
	free(refusal);
	gale_worker_free(worker);
	gale_topology_free(topology);
	return succeeded ? EXIT_SUCCESS : EXIT_FAILURE;
}
