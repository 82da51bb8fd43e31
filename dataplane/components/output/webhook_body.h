// SPDX-License-Identifier: BSD-3-Clause
// A webhook's `body`: a JSON object whose strings are templates. Its structure is fixed before any
// row is seen, so a value can only ever be the content of one string.
#pragma once

#include <gale/template.h>

enum webhook_markup { MARKUP_AUTO, MARKUP_SLACK, MARKUP_NONE };

struct webhook_body {
	struct webhook_body_part {
		const char *json; // comes before the template
		const char *source; // of the template; NULL in the last part
	} * parts;
	size_t count;
	gale_escape *escape;
};

// The parts live as long as the topology. Returns false if it refused the topology.
bool webhook_body_declare(gale_node *node, const char *json, enum webhook_markup markup,
			  struct webhook_body *body);

// `templates` has room for one for each part. False after gale_abort.
bool webhook_body_prepare(gale_task *task, const struct webhook_body *body,
			  gale_template **templates);

// Adds the body for a row, as one line. False after gale_abort.
bool webhook_body_write(const struct webhook_body *body, gale_template *const *templates,
			const void *row, gale_buffer *out);
