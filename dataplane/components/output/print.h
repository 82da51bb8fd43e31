// SPDX-License-Identifier: BSD-3-Clause
// The options of print, and what its declare callback works out from them.
#pragma once

#include "output.h"

enum print_format { FORMAT_TABLE, FORMAT_JSON, FORMAT_CSV };

struct print_options {
	int format;
	gale_list fields;
	const char *file;
	bool append;
	int64_t rotate_size, rotate_every, keep;
	const char *sort;
	int64_t rows;
	bool ordered;

	struct output_options output;
	bool windowed; // it prints the field `window`, which is the event time
	bool merges_windows; // and it puts the windows in order
	bool streaming; // a table is neither ranked nor cut
};

bool print_declare(gale_node *node, void *options);
