// SPDX-License-Identifier: BSD-3-Clause
// What the collector counts, in all and for each exporter. counts.c has the names and warnings.
#pragma once

#include <gale/counter.h>

enum collector_count {
	COUNT_DATAGRAMS, // as the result of a decoder: nothing was wrong
	COUNT_RECORDS,
	COUNT_PACKETS,
	COUNT_BYTES,
	COUNT_EMPTY,
	COUNT_NO_COUNTS,
	COUNT_NON_IP,
	COUNT_OUT_OF_ORDER,
	COUNT_DUPLICATES,
	COUNT_RESTARTS,
	COUNT_WRONG_CLOCK,
	COUNT_OVERDUE,
	COUNT_NOT_ALLOWED,
	COUNT_UNKNOWN_VERSION,
	COUNT_BAD_TEMPLATE,
	COUNT_TOO_MANY_TEMPLATES,
	// From here on, traffic is missing from the totals.
	COUNT_TRUNCATED,
	COUNT_BAD_SET,
	COUNT_BAD_RECORD,
	COUNT_TOO_LARGE,
	COUNT_NO_TEMPLATE,
	COUNT_UNSCALED,
	COUNT_TOO_MANY_EXPORTERS,
	COUNT_LOST_RECORDS,
	COUNT_LOST_DATAGRAMS,
	COUNT_LOST_SAMPLES,
	COUNT_LOST_FRAGMENTS,
	COUNT_DROPPED_RECORDS,
	COUNT_DROPPED_DATAGRAMS,
	COUNT_DROPPED,
	COUNTS
};

struct collector_counts {
	uint64_t values[COUNTS];
	gale_counter *counters[COUNTS]; // an exporter's are made when they are first needed
};

struct flow_decoder;

// Makes the counters of the whole spout, from open.
void counts_open(struct flow_decoder *decoder);
// Copies the counts to the statistics, and warns once of each kind of trouble.
void counts_publish(struct flow_decoder *decoder);
