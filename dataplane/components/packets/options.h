// SPDX-License-Identifier: BSD-3-Clause
// The options of the `packets` spout.
#pragma once

#include <gale/option.h>

struct packets_options {
	gale_list input, ports;
	const char *filter, *from, *to;
	bool inner;
	int64_t loop, rate, lateness;

	// Made by declare.
	const struct frame_source *source;
	void *declared; // the source's own
	struct packet_filter *program;
	int64_t from_time, to_time;
};
