// SPDX-License-Identifier: BSD-3-Clause
// The statistics in Prometheus's text format.
#pragma once

#include <jansson.h>

#include <gale/buffer.h>

// `topologies` is an array of statistics.
void metrics_write(gale_buffer *out, const json_t *topologies);
