// SPDX-License-Identifier: BSD-3-Clause
// The options of webhook, and its I/O thread, which posts one parcel at a time, in order.
#pragma once

#include <gale/gale.h>
#include <gale/net.h>

struct webhook_options {
	const char *url, *ca_file;
	gale_list headers, fields;
	int64_t retries, timeout, queue;

	gale_url parsed;
};

struct courier {
	const struct webhook_options *options;
	gale_counter *posted, *retried, *undelivered;
	bool live;
	bool tracked; // a tuple that fails will be replayed
};

void courier_run(gale_io *io, void *courier);
