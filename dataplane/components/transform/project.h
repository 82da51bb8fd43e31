// SPDX-License-Identifier: BSD-3-Clause
// The work of `project`, which `aggregate` also needs for arguments that are expressions.
#pragma once

#include <gale/expr.h>

struct project_options {
	gale_list compute, keep;

	struct project_formula *formulas; // one for each field that is not just passed through
	size_t formula_count;
};

// The state of a task.
struct project {
	struct project_column *columns;
	size_t column_count;
	size_t in_size, passed_size;
	uint16_t all[GALE_BATCH_MAX]; // 0, 1, 2, ...
};

bool project_declare(gale_node *node, struct project_options *options);
bool project_prepare(gale_task *task, const struct project_options *options);
void project_cleanup(gale_task *task);
unsigned project_execute(gale_task *task, const void *rows, unsigned count);
