// SPDX-License-Identifier: BSD-3-Clause
// Implements gale/windows.h.
#include <gale/memory.h>
#include <gale/windows.h>

#include "dataplane/graph/node.h"
#include "dataplane/runtime/task.h"

// The days of every time zone begin on a whole minute.
#define CALENDAR_STEP (60 * GALE_SECOND)

static int64_t common_step(int64_t a, int64_t b)
{
	while (b) {
		const int64_t rest = a % b;
		a = b;
		b = rest;
	}
	return a;
}

static int64_t own_step(const struct component *bolt)
{
	int64_t step = 0;
	for (unsigned stream = 0; stream < bolt->output_count; stream++) {
		const gale_field *time = gale_schema_event_time(&bolt->outputs[stream].schema);
		step = common_step(step, time ? time->period : 0);
	}
	return step && node_of(bolt)->calendar ? CALENDAR_STEP : step;
}

int64_t gale_window_step(const gale_task *task)
{
	const struct graph *graph = &node_of(task->component)->topology->graph;
	// Each component comes after its sources. These are the ones that pass the task's rows on.
	GALE_AUTO_FREE bool *passes = gale_alloc(graph->component_count, sizeof *passes);
	passes[task->component->index] = true;
	int64_t step = 0;
	for (unsigned i = task->component->index + 1; i < graph->component_count; i++) {
		const struct component *bolt = graph->components[i];
		bool reached = false;
		for (unsigned input = 0; input < bolt->input_count; input++)
			reached |= passes[bolt->inputs[input]->source->index];
		if (!reached || bolt->sets_time)
			continue;
		const int64_t own = own_step(bolt);
		step = common_step(step, own);
		passes[i] = !own && !(bolt->traits & (GALE_REORDERS | GALE_RANKS));
	}
	return step;
}
