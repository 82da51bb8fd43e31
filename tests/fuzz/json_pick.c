// SPDX-License-Identifier: BSD-3-Clause
// The picker takes whatever jansson takes, and finds the same string.
#include <assert.h>
#include <jansson.h>
#include <stdlib.h>

#include "dataplane/components/text/json_pick.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *padded = memset(malloc(size + GALE_VIEW_PADDING), 'x', size + GALE_VIEW_PADDING);
	gale_text text = { memcpy(padded, data, size), size };
	struct json_pick picks[] = { { .path = { "a", 1 } }, { .path = { "b.c", 3 } } };
	char *scratch = malloc(2 * size + 1);
	gale_buffer message = { 0 };
	bool fault = !json_pick(text, picks, GALE_COUNT(picks), scratch, &message);
	gale_buffer_free(&message);

	// Only a longer text can be nested too deeply.
	json_error_t error;
	json_t *json = json_loadb(text.data, size, JSON_ALLOW_NUL, &error);
	if (json_is_object(json) && size <= 2 * JSON_PICK_DEPTH_MAX && !memchr(data, 0, size))
		assert(!fault);
	if (!json && json_error_code(&error) == json_error_end_of_input_expected)
		assert(fault);
	json_t *string = json_object_get(json, "a");
	if (!fault && json_is_string(string)) {
		assert(picks[0].value.size == json_string_length(string));
		assert(memcmp(picks[0].value.data, json_string_value(string),
			      picks[0].value.size) == 0);
	}
	json_decref(json);
	free(scratch);
	free(padded);
	return 0;
}
