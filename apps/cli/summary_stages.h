// SPDX-License-Identifier: BSD-3-Clause
// The components of `gale summary`, as data.
#pragma once

#include <gale/base.h>

struct summary_stage {
	const char *name, *type;
	const char *from[3]; // earlier stages
	const char *streams[4]; // of the spout, ended by NULL
	const char *settings[12]; // OPTION=VALUE or OPTION.KEY=VALUE
	// Whether the page gets its rows: as they are, or as many as --top says.
	enum { SUMMARY_HIDDEN, SUMMARY_SHOWN, SUMMARY_TOP } shown;
	const char *section; // if the page gets its one row, as facts
	bool not_ip; // it is about frames that a filter would not apply to
};

// What the page says after the value of a fact.
struct summary_words {
	const char *field, *text;
};

// These end with { 0 }. Either of the first two makes `talks` and `by_service` for the third.
// The last goes on from summary_of_packets.
extern const struct summary_stage summary_of_packets[], summary_of_flows[], summary_of_talks[],
	summary_of_connections[], summary_of_live_input[];
extern const struct summary_words summary_words[];
