// SPDX-License-Identifier: BSD-3-Clause
// For bolts that keep state for each DRPC request (docs/reference/spouts.md).
//
// When every tuple that descends from a request has been acked, the drpc spout emits a row on its
// stream "stage1". When that row's tree has been acked too, it emits one on "stage2", and so on. A
// bolt that gathers a request's rows also subscribes to one of these streams. On such a row it
// emits its result and forgets the request.
//
// A request that fails gets no stage row. However, a request's id is its deadline, in microseconds
// since the epoch, so any task can tell when to drop its state. It must then fail any later row of
// that request.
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
