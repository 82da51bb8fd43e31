// SPDX-License-Identifier: BSD-3-Clause
// Tells a SIGHUP that asks for a reload from one that means that the terminal was closed.
#pragma once

#include <stdbool.h>

// Notes which terminals the process has. Call it before SIGHUP gets a handler: a process that
// inherited the signal as ignored, as under nohup, is meant to outlive its terminal.
void terminal_note(void);

// Whether one of those terminals has gone since. Signal handlers may call it.
bool terminal_is_gone(void);
