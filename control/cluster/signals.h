// SPDX-License-Identifier: BSD-3-Clause
// The signals of a daemon or a worker, as a descriptor to poll.
#pragma once

#include <stdbool.h>

// Blocks SIGINT, SIGTERM and SIGCHLD, and returns their signalfd. Call it before any thread starts.
int catch_signals(void);
bool asked_to_stop(int signals); // reads all that have come
