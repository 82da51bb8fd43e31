// SPDX-License-Identifier: BSD-3-Clause
// What a bolt does about the markers on its inputs: gaps, watermarks, steps back and endings.
#pragma once

#include "dataplane/runtime/task.h"

void markers_take(struct edge *edge, const struct batch *batch); // once its rows are executed
// The watermark of a batch that still waits, or INT64_MIN if it has none that will be taken.
int64_t markers_watermark_in(const struct edge *edge, const struct batch *batch);
void markers_take_watermark(struct edge *edge, gale_time watermark);

// In each turn of a bolt: flushes it when its inputs call for that, and passes their markers on.
void markers_poll(gale_task *task);
