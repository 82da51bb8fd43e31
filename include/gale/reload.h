// SPDX-License-Identifier: BSD-3-Clause
// Tells `gale reload` how a task's reload went. A `reload` callback that cannot fail, and is done
// when it returns, needs none of this.
#pragma once

#include <gale/base.h>

// Call this in the `reload` callback, before the work is passed to another thread. `gale reload`
// then waits until there has been a gale_reload_end for each gale_reload_begin.
GALE_API void gale_reload_begin(gale_task *task);

// Any thread may call this. `failure` is NULL, or says what was not applied and why: it is then
// reported as by gale_warn, and `gale reload` prints it and exits 1. Where a task's reloads
// overlap, the one that ends last counts.
GALE_API void gale_reload_end(gale_task *task, const char *failure);
