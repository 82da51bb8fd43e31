// SPDX-License-Identifier: BSD-3-Clause
// A worker's observer: a thread that samples the measurements, watches for stuck tasks and answers
// on the control socket and over HTTP. A worker that runs a share of a topology has neither of
// those, nor a statistics file: its cluster calls observer_handle.
#pragma once

#include <gale/base.h>

#include <jansson.h>

struct observer;

// Takes the name, the port and the file, so call it before any task opens: a run that is refused
// must not have truncated its outputs. NULL after worker_fail.
struct observer *observer_new(gale_worker *worker);

// Once the tasks are open. False after worker_fail.
bool observer_start(struct observer *observer);

// Once the tasks are closed: ends the thread, writes the `stats` file (or calls worker_fail) and
// frees the name. The statistics can be read until observer_free. Both accept NULL.
void observer_stop(struct observer *observer);
void observer_free(struct observer *observer);

// Answers a request of client.h, whatever its `name`. Any thread.
json_t *observer_handle(struct observer *observer, const json_t *request);
