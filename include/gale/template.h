// SPDX-License-Identifier: BSD-3-Clause
// Text with {expressions} in it, which a sink fills in for one row at a time
// (docs/reference/alerts.md). A template holds its working memory, so each task prepares its own.
#pragma once

#include <gale/buffer.h>
#include <gale/component.h>

typedef struct gale_template gale_template;

// Adds the text of one value in the form that keeps it data where the template is used.
typedef void gale_escape(gale_buffer *out, const char *text, size_t size);

// For declare: checks the source against the input, and asks for the fields that it reads. Returns
// how many expressions it has, or -1 if it refused the topology.
GALE_API int gale_template_declare(gale_node *node, const char *option, const char *source);

// For prepare: compiles what gale_template_declare accepted. NULL after gale_abort.
GALE_API gale_template *gale_template_prepare(gale_task *task, const char *source);
GALE_API void gale_template_free(gale_template *template);

// The next two return false if the text did not fit in the budget, which has aborted the run.

// Adds the text for a row. Each value passes through `escape` unless that is NULL.
GALE_API bool gale_template_text(gale_template *template, const void *row, gale_escape *escape,
				 gale_buffer *out);

// The same as a JSON string. A template that is just one number or bool gives that JSON value.
GALE_API bool gale_template_json(gale_template *template, const void *row, gale_escape *escape,
				 gale_buffer *out);
