// SPDX-License-Identifier: BSD-3-Clause
// The verb `results` gives the latest rows that reach each sink, and the alerts that are raised.
// They hold the users' data, and so are more private than the statistics.
//
//   {outputs: [OUTPUT], alerts: [{component, raised: how many, fields, keys, rows}]}
//
// There is an OUTPUT for each input of each sink, with {component, type, source, stream, fields,
// keys, ranked_by}. `keys` names the fields that tell rows apart. It also has one of these, oldest
// first:
//
//   rows, skips      `skips` says that rows between these were not sampled
//   window, period, windows: [{start, whole, rows}]      `window` names the field with the start
//
// A row is an object as `print` writes it, but that long values are abbreviated.
#pragma once

#include "control/observe/samples.h"

json_t *results_handle(struct samples *samples);

// Adds another worker's reply to `reply`.
void results_merge(json_t *reply, const json_t *other);
