// SPDX-License-Identifier: BSD-3-Clause
// The settings of a whole topology: gale_configure, the top level of a file, and run options.
#pragma once

#include <gale/option.h>

struct settings {
	const char *cores;
	int64_t width;
	int64_t memory;
	bool busy_poll;
	int64_t duration, drain;
	int64_t ackers, max_pending, timeout;
	const char *pin_ackers;
	int64_t ring, batch;
	const char *placement;
	const char *stats, *http;
	bool exact_name;
	gale_list eal;
	const char *user;
	int64_t workers;
};

extern const gale_option_table settings_table;

// Parses the settings, and derives the CPUs and the graph's limits from them.
bool settings_resolve(gale_topology *topology);

// Appends the CPUs of a list such as "0,2-5", repeats included. False if it is not one.
bool cpu_list_parse(const char *text, int **cpus, unsigned *count);
