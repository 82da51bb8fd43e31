// SPDX-License-Identifier: BSD-3-Clause
// The options of prometheus, and the server that asks its task for a page at each scrape.
#pragma once

#include <gale/gale.h>
#include <gale/net.h>

#include "prometheus_text.h"

struct prometheus_metric {
	const char *name;
	const char *field; // NULL to count rows
	const char *help;
	bool counter;
};

struct prometheus_options {
	const char *listen;
	gale_list labels, counters, gauges, help;
	int64_t expire, max_series, linger;

	bool awaits_scrape; // the input is finite, so its result is lost unless it is scraped
	bool in_order; // the rows come in the order in which their spout read them
	const char *overflow_labels; // of the series for rows that have no other
	gale_address address;
	struct prometheus_metric *metrics;
	size_t metric_count;
};

bool prometheus_declare(gale_node *node, void *options);

// At a scrape the I/O thread hands `page` to the task, which fills it and sends it back.
struct exposition {
	gale_io *io;
	gale_buffer page;
	bool last_page; // it was begun after the end of input
	bool answered; // such a page has reached a client; a relaxed atomic

	// Only the I/O thread uses these. It may run before gale_io_start has returned `io`.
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
