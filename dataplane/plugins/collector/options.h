// SPDX-License-Identifier: BSD-3-Clause
// The options of the `collector` spout.
#pragma once

#include <gale/declare.h>
#include <gale/net.h>

#include "decoder.h"

struct collector_options {
	const char *collect;
	gale_list exports;
	gale_list sampling, sampling_override, allow;
	enum { OVERDUE_FOLD, OVERDUE_SHIFT } overdue;
	int64_t spread, buffer;
	struct decoder_settings decoding;

	gale_address address; // from `collect`
};

extern const gale_option collector_option_table[13];

bool collector_declare(gale_node *node, void *options);
void collector_release(void *options);
