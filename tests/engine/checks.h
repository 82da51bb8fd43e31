// SPDX-License-Identifier: BSD-3-Clause
// Criterion assertions on how a run ended.
#pragma once

#include <criterion/criterion.h>

#include "tests/engine/probes.h"

static inline void expect_success(const char *error)
{
	cr_assert_null(error, "%s", error);
}

static inline void expect_error(const char *error, const char *part)
{
	cr_assert(error && strstr(error, part), "wanted \"%s\" in: %s", part, error ?: "no error");
}

static inline gale_worker *start(gale_topology *topology)
{
	gale_worker *worker = gale_start(topology);
	cr_assert_not_null(worker, "%s", gale_error(topology));
	return worker;
}

static inline void expect_clean_stop(gale_topology *topology, gale_worker *worker)
{
	gale_stop(worker);
	expect_success(finish(topology, worker));
}

static inline void pin(gale_node *node, unsigned cpu_index)
{
	gale_set(node, "pin", gale_node_sprintf(node, "%d", nth_cpu(cpu_index)));
}

// The component's first task.
static inline gale_task *task_named(const gale_worker *worker, const char *component)
{
	return component_task(&worker->engine, graph_find(worker->engine.graph, component), 0);
}

#if defined(__SANITIZE_ADDRESS__)
enum { SANITIZED = 1 };
#elif defined(__has_feature)
enum { SANITIZED = __has_feature(address_sanitizer) };
#else
enum { SANITIZED = 0 };
#endif
