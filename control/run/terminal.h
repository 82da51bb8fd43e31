// SPDX-License-Identifier: BSD-3-Clause
// The process's terminal: tells a SIGHUP that asks for a reload from one that means that it was
// closed, and restores it before a sudden end.
#pragma once

#include <stdbool.h>

// Notes which terminals the process has. Call it before SIGHUP gets a handler: a process that
// inherited the signal as ignored, as under nohup, is meant to outlive its terminal.
void terminal_note(void);

// Whether one of those terminals has gone since. Signal handlers may call it.
bool terminal_is_gone(void);

// A full-screen view sets a function that restores the terminal, or NULL. terminal_rescue calls it
// at most once, from a signal handler that is about to end the process.
void terminal_set_rescue(void (*rescue)(void));
void terminal_rescue(void);
