// SPDX-License-Identifier: BSD-3-Clause
// Picks members out of a JSON object by their paths. It checks all of the syntax but builds no
// tree: jansson would allocate for every value, and round integers above 2^63 and fractional times.
#pragma once

#include <gale/buffer.h>

enum { JSON_PICK_DEPTH_MAX = 128 };

// A path is keys with dots between, and matches whether they are nested or make up one key.
struct json_pick {
	gale_text path;
	// Set by json_pick; NULL data if absent or null. Of a string, its content; else its JSON.
	gale_text value;
};

// The text is a view, with its padding.
// Strings with escapes are decoded into `scratch`, which must have room for the text twice over.
// On a fault, it adds a message to `error` and returns false.
bool json_pick(gale_text text, struct json_pick *picks, size_t count, char *scratch,
	       gale_buffer *error);
