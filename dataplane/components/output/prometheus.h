// SPDX-License-Identifier: BSD-3-Clause
// The options of prometheus, and the server that asks its task for a page at each scrape.
#pragma once

#include <gale/buffer.h>
#include <gale/gale.h>
#include <gale/net.h>

struct metric {
	const char *name;
	const char *field; // NULL to count rows
	const char *heading; // the HELP and TYPE lines
	bool counter;
};

struct prometheus_options {
	const char *listen;
	gale_list labels, counters, gauges, help;
	int64_t expire, max_series, linger;

	bool awaits_scrape; // of a final result, which would otherwise be lost
	gale_address address;
	struct metric *metrics;
	size_t metric_count;
};

bool prometheus_declare(gale_node *node, void *options);

// The thread puts `page` when there is a scrape, and the task sends it back filled.
struct exposition {
	gale_io *io;
	gale_buffer page;
	bool last_page; // it was begun after the end of input
	bool answered; // such a page has reached a client; relaxed

	// The thread's own. It may run before gale_io_start has returned `io`.
	gale_io *own_io;
	const gale_address *address;
	struct event_base *base;
	struct evhttp *http;
	struct evhttp_request **waiting;
	size_t waiting_count;
};

// False after gale_abort. Stop it either way.
bool exposition_start(struct exposition *exposition, gale_task *task, const gale_address *address);
void exposition_stop(struct exposition *exposition);
