// SPDX-License-Identifier: BSD-3-Clause
// What a bolt does about the markers on its inputs: gaps, watermarks, steps back and endings.
#pragma once

#include "dataplane/runtime/task.h"

void markers_take(struct edge *edge, const struct batch *batch); // once its rows are executed
// Whether a restored input repeats a watermark from before a step back that it had no part in.
bool markers_is_left_behind(const struct edge *edge, gale_time watermark);
void markers_take_watermark(struct edge *edge, gale_time watermark);

// In each turn of a bolt: flushes it when its inputs call for that, and passes their markers on.
void markers_poll(gale_task *task);
