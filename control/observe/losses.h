// SPDX-License-Identifier: BSD-3-Clause
// Finds all that a run has lost, so that every view gives the same figures.
#pragma once

#include "control/observe/snapshot.h"

// What was lost in a span, largest first, each thing once. The snapshot owns the list. Only the
// whole run's has the causes of a port's drops, and what a cluster lost.
struct snapshot_losses losses_find(struct snapshot *snapshot, enum snapshot_span span);
