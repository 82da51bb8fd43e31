// SPDX-License-Identifier: BSD-3-Clause
// Standard error can block for ever: it may be a pipe that nobody reads, or a terminal that was
// paused. So messages are queued, and one thread of the process writes them. When the queue is full
// they are dropped, and a later line says how many bytes were.
#pragma once

#include <sched.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

// Starts the thread if there is none yet, and moves it to these CPUs unless they are NULL. Until
// the first call, messages are written directly.
void log_start(const cpu_set_t *cpus);

// Any thread may call these. An lcore never waits in them. Another thread waits briefly for its
// text to be written, so that it keeps its order with what that thread prints elsewhere.
void log_write(const char *text, size_t size);
void log_message(const char *format, ...) __attribute__((format(printf, 1, 2))); // adds "gale: "

// A stream that passes everything to log_write. It is never closed.
FILE *log_stream(void);

// Waits until the queue is written, but gives up on a reader that has stopped. Signal handlers may
// call it.
void log_flush(void);
