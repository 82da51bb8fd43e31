// SPDX-License-Identifier: BSD-3-Clause
// Typed expressions over the fields of a row (docs/reference/expressions.md), evaluated a batch at
// a time. A compiled expression holds its working memory, so each task compiles its own.
#pragma once

#include <gale/component.h>

typedef struct gale_expr gale_expr;

typedef enum { GALE_EXPR_VALUE, GALE_EXPR_CONDITION } gale_expr_role;

// If the source is not valid, this returns NULL and a message in *error, which the caller frees.
GALE_API gale_expr *gale_expr_compile(const char *source, gale_expr_role role,
				      const gale_schema *schema, char **error);
GALE_API void gale_expr_free(gale_expr *expr);

// For declare: checks the source against the input, asks for the fields that it reads, and
// describes its result, without a name, in *result (or NULL). False if it refused the topology.
GALE_API bool gale_expr_declare(gale_node *node, const char *option, const char *source,
				gale_expr_role role, gale_field *result);

// For prepare: compiles what gale_expr_declare accepted. NULL after gale_abort.
GALE_API gale_expr *gale_expr_prepare(gale_task *task, const char *source, gale_expr_role role);

// The kind of the result. An expression that is only a field has the kind of that field.
GALE_API gale_kind gale_expr_kind(const gale_expr *expr);

// The text that a prepared expression makes counts against the memory budget. If it does not fit,
// the expression aborts the run and goes on with empty text. This then returns true, and the
// results must not be emitted.
GALE_API bool gale_expr_over_budget(const gale_expr *expr);

// The next two take up to GALE_BATCH_MAX rows of the schema that was compiled for.

// Returns whether a condition holds for each row. The array is valid until the next call.
GALE_API const bool *gale_expr_test(gale_expr *expr, const void *rows, unsigned count);

// Writes each row's value, `stride` bytes apart. A text value points into the row's text, or into
// memory of the expression that is valid until the next call.
GALE_API void gale_expr_store(gale_expr *expr, const void *rows, unsigned count, void *to,
			      size_t stride);

// For lists of expressions. Returns where the item at `text` ends: at a comma or an unmatched
// bracket outside its own brackets and quotes, or else at the end of the text.
GALE_API const char *gale_expr_item_end(const char *text);
