// SPDX-License-Identifier: BSD-3-Clause
// What `gale top` shows of a topology's statistics.
#pragma once

#include <jansson.h>

#include "apps/cli/sheet.h"

// `period` is as for period_of. Sentences are wrapped at `width` columns.
void top_view(struct sheet *sheet, const json_t *stats, const char *period, size_t width);
