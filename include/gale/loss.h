// SPDX-License-Identifier: BSD-3-Clause
// A counter of what a component has lost. It is a total like any other (gale/counter.h), and is
// also part of the run's losses: on the web page, in `gale top`, in the verdict and in the metrics.
//
//	self->untracked = gale_loss_new(task, "untracked", "packet", "no memory for its source");
//
// Do not use it for rows that the user chose to leave out, or that go on in another stream. Gale
// itself counts failed trees, shed tuples and a sink's undelivered rows.
#pragma once

#include <gale/counter.h>

// `unit` is a singular noun whose plural ends in s, and `cause` a few words. Both are copied.
GALE_API gale_counter *gale_loss_new(gale_task *task, const char *name, const char *unit,
				     const char *cause);
