// SPDX-License-Identifier: BSD-3-Clause
// From source to an expression that is ready to run, and the calls for components.
#include <stdlib.h>

#include <gale/declare.h>
#include <gale/memory.h>
#include <gale/task.h>

#include "dataplane/base/memory.h"
#include "dataplane/expr/compiler.h"

enum { QUOTED_BYTES = 32 };

// The extra cache line keeps the columns from mapping to the same cache sets and evicting each
// other.
#define COLUMN_BYTES (GALE_BATCH_MAX * sizeof(union expr_value) + 64)

void *expr_error(struct compiler *compiler, const char *at, const char *format, ...)
{
	if (compiler->error != NULL)
		return NULL;
	GALE_AUTO_FREE char *message = FORMAT_ARGUMENTS(format);

	int size = (int)strcspn(at, "\r\n");
	bool cut = size > QUOTED_BYTES;
	if (cut)
		for (size = QUOTED_BYTES; size > 0 && (at[size] & 0xc0) == 0x80;)
			size--;
	compiler->error =
		size == 0 ? gale_sprintf("at the end: %s", message)
			  : gale_sprintf("at `%.*s%s`: %s", size, at, cut ? "..." : "", message);
	return NULL;
}

static void allocate_columns(gale_expr *expr)
{
	expr->columns = gale_alloc(expr->term_count, COLUMN_BYTES);
	for (size_t i = 0; i < expr->term_count; i++) {
		struct term *term = expr->terms[i];
		term->column = expr->columns + i * COLUMN_BYTES;
		if (term->run == NULL)
			expr_copy(term->kind, &term->value, 0, term->column,
				  gale_kind_size(term->kind), GALE_BATCH_MAX);
	}
}

// The caller has set the compiler's schema, and in declare its node and option.
static gale_expr *compile(const char *source, gale_expr_role role, struct compiler compiler,
			  char **error)
{
	size_t size = strlen(source);
	if (size > MAX_SOURCE) {
		*error = gale_sprintf("an expression may have at most %d bytes", MAX_SOURCE);
		return NULL;
	}
	gale_expr *expr = gale_alloc(1, sizeof(*expr));
	expr->terms = gale_alloc(MAX_TERMS, sizeof(struct term *));
	expr->strings = gale_alloc(2 * size + GALE_VIEW_PADDING, 1);
	expr->stride = compiler.schema->size;
	compiler.expr = expr;
	compiler.token.end = source;
	compiler.strings_end = expr->strings;

	struct term *result = expr_parse(&compiler);
	if (result && role == GALE_EXPR_CONDITION && !term_as(&compiler, source, result, GALE_BOOL))
		expr_error(&compiler, source, "expected a condition, found a value of kind %s",
			   gale_kind_name(gale_expr_kind(expr)));
	*error = compiler.error;
	if (*error != NULL) {
		gale_expr_free(expr);
		return NULL;
	}
	allocate_columns(expr);
	return expr;
}

gale_expr *gale_expr_compile(const char *source, gale_expr_role role, const gale_schema *schema,
			     char **error)
{
	return compile(source, role, (struct compiler){ schema }, error);
}

void gale_expr_free(gale_expr *expr)
{
	if (expr == NULL)
		return;
	terms_truncate(expr, 0);
	for (size_t i = 0; i < expr->text_count; i++) {
		expr_release_text(expr->texts[i]);
		free(expr->texts[i]);
	}
	free(expr->texts);
	free(expr->terms);
	free(expr->strings);
	free(expr->columns);
	free(expr);
}

bool gale_expr_declare(gale_node *node, const char *option, const char *source, gale_expr_role role,
		       gale_field *result)
{
	char *error;
	gale_expr *expr = compile(source, role,
				  (struct compiler){ gale_offered(node, 0), node, option }, &error);
	if (expr == NULL) {
		gale_refuse(node, option, "%s", error);
		free(error);
		return false;
	}
	for (size_t i = 0; i < expr->term_count; i++)
		if (expr->terms[i]->field.name != NULL)
			gale_use(node, option, expr->terms[i]->field.name);
	if (result != NULL) {
		*result = expr->terms[expr->term_count - 1]->field;
		result->kind = gale_expr_kind(expr);
		result->name = NULL;
	}
	gale_expr_free(expr);
	return true;
}

gale_expr *gale_expr_prepare(gale_task *task, const char *source, gale_expr_role role)
{
	char *error;
	gale_expr *expr = gale_expr_compile(source, role, gale_input(task), &error);
	if (expr == NULL)
		gale_abort(task, "%s", error);
	else
		expr->account.task = task;
	free(error);
	return expr;
}

bool gale_expr_over_budget(const gale_expr *expr)
{
	return expr->over_budget;
}

static const char *closing_quote(const char *at)
{
	const char quote = *at++;
	while (*at && *at != quote)
		at += *at == '\\' && quote != '`' && at[1] ? 2 : 1;
	return at;
}

const char *gale_expr_item_end(const char *text)
{
	for (int depth = 0; *text && (depth > 0 || !strchr(",)]", *text)); text += *text != '\0') {
		depth += (*text == '(' || *text == '[') - (*text == ')' || *text == ']');
		if (strchr("\"'`", *text))
			text = closing_quote(text);
	}
	return text;
}
