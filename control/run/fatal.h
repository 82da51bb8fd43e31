// SPDX-License-Identifier: BSD-3-Clause
// Handlers for the signals of a crash. They name the task, print a backtrace and let the spouts
// store which records were at fault. The signal then ends the process, with a core dump as usual.
// Only gale_run and the commands install them.
#pragma once

// Call both on one thread; pairs may nest. A signal that the program or a sanitizer handles already
// is left alone.
void fatal_signals_catch(void);
void fatal_signals_release(void);

// Sets the engine whose tasks a report can name, or NULL. It does nothing without the handlers.
struct engine;
void fatal_signals_watch(struct engine *engine);
