// SPDX-License-Identifier: BSD-3-Clause
// For a spout whose rows each cover a stretch of time, as flow records do. If it cuts them where
// the windows of later bolts begin, each window gets its share.
#pragma once

#include <gale/base.h>

// In open: every window that a later bolt puts this task's rows in begins at a multiple of the
// result. It is 0 if there is no such window. A bolt has windows if its output's event time has a
// `period` (gale/schema.h).
GALE_API int64_t gale_window_step(const gale_task *task);
