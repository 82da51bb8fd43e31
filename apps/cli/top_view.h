// SPDX-License-Identifier: BSD-3-Clause
// What `gale top` shows of a topology's statistics.
#pragma once

#include "apps/cli/sheet.h"
#include "control/observe/snapshot.h"

// Sentences are wrapped at `width` columns.
void top_view(struct sheet *sheet, const struct snapshot *snapshot, enum snapshot_span span,
	      size_t width);
