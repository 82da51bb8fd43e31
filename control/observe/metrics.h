// SPDX-License-Identifier: BSD-3-Clause
// Snapshots in Prometheus's text format.
#pragma once

#include <gale/buffer.h>

#include "control/observe/snapshot.h"

void metrics_write(gale_buffer *out, struct snapshot *const *snapshots, size_t count);
