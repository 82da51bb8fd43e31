// SPDX-License-Identifier: BSD-3-Clause
// Where the `packets` spout gets its frames: files or ports. The callbacks run as those of a
// gale_type do, and all but next are optional. A source gives its frames to the task's emitter.
#pragma once

#include <gale/gale.h>

#include "dataplane/components/packets/emitter.h"
#include "dataplane/components/packets/options.h"

// A task of the spout.
struct packets_task {
	gale_task *task;
	const struct packets_options *options;
	void *shared, *state; // zeroed, of the sizes that the source asks for
	struct emitter emitter; // ready from open on
};

struct frame_source {
	size_t shared_size, state_size;
	bool (*declare)(gale_node *node, struct packets_options *options);
	void (*release)(struct packets_options *options);
	bool (*setup)(gale_task *task, void *shared);
	void (*teardown)(gale_task *task, void *shared);
	bool (*open)(struct packets_task *self);
	void (*close)(struct packets_task *self);
	void (*activate)(struct packets_task *self);
	void (*deactivate)(struct packets_task *self);
	gale_step (*next)(struct packets_task *self);
	gale_step (*flush)(struct packets_task *self); // at a stop
	void (*tick)(struct packets_task *self);
};

extern const struct frame_source file_source, live_source;
