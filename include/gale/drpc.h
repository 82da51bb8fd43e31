// SPDX-License-Identifier: BSD-3-Clause
// For bolts that keep state for each DRPC request (docs/spouts.md).
//
// The drpc spout emits a row on its stream "stage1" once all that descends from a request has been
// acked, one on "stage2" once all that descends from that row has, and so on. A bolt that gathers
// subscribes to one of these too, and on such a row emits its result and forgets the request.
//
// A request that fails has no such row. But its id is its deadline, in microseconds since the
// epoch, so any task can tell when to drop its state. From then on it must fail the request's rows.
#pragma once

#include <gale/schema.h>

typedef struct {
	uint64_t request;
	uint32_t stage;
} gale_drpc_stage;

static inline bool gale_drpc_expired(uint64_t request, gale_time now)
{
	return request < (uint64_t)(now.ns / GALE_MICROSECOND);
}
