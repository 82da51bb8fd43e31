// SPDX-License-Identifier: BSD-3-Clause
// At the end of input, totals and the last windows follow the last checkpoint, so the same job
// makes them again. The file `delivered` in the state's folder names the sinks that have written
// them. A cluster has no such file.
#pragma once

#include "control/worker/checkpoint/folder.h"

// Tells the sinks what the file says. Returns NULL, or an error on the heap.
char *delivered_read(const struct engine *engine, const struct checkpoint_folder *folder);

// Once the run is over, if its last checkpoint was taken at the end of input.
void delivered_write(const struct engine *engine, const struct checkpoint_folder *folder);
