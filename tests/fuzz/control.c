// SPDX-License-Identifier: BSD-3-Clause
// Requests from the control socket, to a topology that is running.
#include <stdlib.h>

#include <gale/gale.h>

#include "control/observe/fields.h"
#include "control/observe/observer.h"
#include "control/worker/worker.h"

enum { MOST_TASKS = 8 };

struct row {
	uint64_t value;
};

static gale_step next(gale_task *task)
{
	(void)task;
	return GALE_WAITING;
}

static unsigned execute(gale_task *task, const void *rows, unsigned count)
{
	(void)task, (void)rows;
	return count;
}

GALE_SPOUT(source, .output = GALE_FIELDS(struct row, value), .next = next);
GALE_BOLT(sink, .execute = execute);

static gale_worker *start(void)
{
	setenv("GALE_RUN_DIR", "/dev/null", 1); // so that it has no socket to leave behind
	gale_topology *topology = gale_topology_new("fuzz");
	gale_add(topology, "source", &source_spout);
	GALE_FROM(gale_add(topology, "sink", &sink_bolt), "source");
	return gale_start(topology);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static gale_worker *worker;
	worker = worker ?: start();
	json_t *request = json_loadb((const char *)data, size, 0, NULL);
	const long long tasks = integer_at(request, "parallelism");
	const bool slow = tasks > MOST_TASKS && tasks <= MAX_PARALLELISM;
	if (!text_is(request, "verb", "kill") && !slow)
		json_decref(observer_handle(worker->observer, request));
	json_decref(request);
	return 0;
}
