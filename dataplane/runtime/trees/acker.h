// SPDX-License-Identifier: BSD-3-Clause
// The acker: a bolt that XORs updates into a table of trees, and tells owners their verdicts.
#pragma once

#include <gale/component.h>

extern const gale_type acker_type;

// For tests, while the task does not run.
size_t acker_page_count(gale_task *acker);
uint64_t acker_entry(gale_task *acker, uint64_t root);
