// SPDX-License-Identifier: BSD-3-Clause
// The options and series of prometheus, and the server that asks its task for a page at each
// scrape.
#pragma once

#include <stdatomic.h>

#include <gale/gale.h>
#include <gale/net.h>
#include <gale/table.h>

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
	const char *meaning; // of its store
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

union prometheus_sample {
	uint64_t integer;
	double real;
};

// A run with checkpoints also has the samples as they were saved last, and as they were in the last
// durable checkpoint before that.
enum { SAMPLE_LIVE, SAMPLE_SAVED, SAMPLE_BEFORE, SAMPLE_COPIES };

// A series is keyed by its labels as the page shows them, so that no two series can look alike.
struct prometheus_series {
	int64_t updated; // on gale_clock

	// These describe the row that last set the gauges.
	int64_t gauge_set; // when it came, on gale_clock; 0 if none has
	int64_t gauge_time; // its event time
	uint64_t gauge_steps; // how often time had stepped back before it
	union prometheus_sample samples[]; // for each copy, one of each metric
};

struct exporter {
	const struct prometheus_options *options;
	const gale_field **labels, **sources, *time, *behind, *late_mark, *overflow_mark;
	gale_table *table;
	struct prometheus_series *overflow;
	gale_buffer keys;
	gale_counter *series_count, *overflowed;

	int64_t period; // of the windows whose gauges go when they are out of date; otherwise 0
	int64_t watermark;
	int64_t first_time, last_time; // of the rows since the last step back
	uint64_t steps;
	int64_t ended_at; // when the input ended, on gale_clock; otherwise 0

	struct exposition exposition;
	gale_buffer *page; // while one is being made; the next two say how far it has got
	size_t metric;
	gale_table_cursor page_cursor;

	bool sweeping;
	gale_table_cursor sweep_cursor;
	int64_t linger_until; // 0 before the end of input

	bool shows_saved; // counters; see prometheus_store.c
	atomic_bool committed; // what was saved last is durable
	gale_table_cursor save_cursor;
};

static inline bool prometheus_is_real(const struct exporter *exporter, size_t metric)
{
	const gale_field *source = exporter->sources[metric];
	return !exporter->options->metrics[metric].counter ||
	       (source && source->kind == GALE_DOUBLE);
}

void prometheus_keep(gale_task *task); // from prepare
const union prometheus_sample *prometheus_shown(const struct exporter *exporter,
						const struct prometheus_series *series,
						size_t metric);
