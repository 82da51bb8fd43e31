// SPDX-License-Identifier: BSD-3-Clause
// The verb `peek` gives the rows of a stream that have been sampled since the last request.
//
//   {verb: peek, name, component, stream?, count, after?}
//   {component, stream, fields, unused: [name], rows: [row], skips, cut, after}
//
// The first request starts the sampling and gets no rows. Each further one passes on the `after` of
// the last reply, which has a position for each worker. A row is the bytes of its fields in
// hexadecimal, with a uint32_t size before each text or bytes: JSON cannot hold every value
// exactly. `skips` says that rows may have been left out before or between these, and `cut` that a
// value was too long.
#pragma once

#include "control/observe/samples.h"

json_t *peek_handle(struct samples *samples, const json_t *request);

// Adds another worker's reply to `reply`.
void peek_merge(json_t *reply, const json_t *other);
