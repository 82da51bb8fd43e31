// SPDX-License-Identifier: BSD-3-Clause
// Readings as JSON. Each function adds the whole run's figures to `item`, and the same figures as
// its last_second and last_minute; with `history`, also a few of them for each second.
#pragma once

#include "control/observe/monitor.h"

void describe_topology(json_t *item, const struct series *series,
		       const struct topology_reading *now, bool history);
void describe_lcore(json_t *item, const struct series *series, const struct lcore_reading *now,
		    bool history);
void describe_component(json_t *item, const struct series *series, const struct tuple_counts *now);
void describe_task(json_t *item, const struct series *series, const struct task_reading *now);
void describe_edge(json_t *item, const struct series *series, const struct edge_reading *now);
void describe_port(json_t *item, const struct series *series, const struct port_reading *now);

json_t *describe_histogram(const struct histogram *histogram, uint64_t greatest);
