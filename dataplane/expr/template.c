// SPDX-License-Identifier: BSD-3-Clause
// Templates: their syntax, which format() shares, and filling them in for a sink.
#include <gale/declare.h>
#include <gale/memory.h>
#include <gale/template.h>
#include <gale/value.h>

#include "dataplane/expr/compiler.h"

// Each expression has columns of its own, so their number bounds a template's memory.
enum { MAX_EXPRESSIONS = 128 };

struct gale_template {
	struct template_part {
		char *literal;
		gale_expr *expr; // follows the literal; NULL in the last part
	} * parts;
	size_t count;
	gale_buffer value, text;
};

// Returns the brace that ends an expression, passing over its quoted texts, or NULL.
static const char *closing_brace(const char *at)
{
	for (char quote = 0; *at != '\0'; at++) {
		if (quote && *at == '\\' && at[1] != '\0')
			at++;
		else if (quote ? *at == quote : strchr("\"'`", *at) != NULL)
			quote = (char)(quote ? 0 : *at);
		else if (!quote && *at == '}')
			return at;
	}
	return NULL;
}

const char *template_scan(const char **at, struct template_piece *piece)
{
	const char *next = *at;
	piece->literal.size = piece->expression.size = 0;
	for (; *next != '\0' && (!strchr("{}", *next) || next[1] == *next); next++) {
		next += strchr("{}", *next) != NULL;
		gale_buffer_add_char(&piece->literal, *next);
	}
	gale_buffer_string(&piece->literal);
	*at = next;
	if (*next == '\0')
		return NULL;
	if (*next == '}')
		return "a } closes no expression; write }} for a plain one";
	const char *end = closing_brace(next + 1);
	if (end == NULL)
		return "a { is never closed; write {{ for a plain one";
	if (end == next + 1)
		return "{} has no expression in it; write {{}} for plain braces";
	gale_buffer_add(&piece->expression, next + 1, (size_t)(end - next - 1));
	gale_buffer_string(&piece->expression);
	*at = end + 1;
	return NULL;
}

void template_piece_free(struct template_piece *piece)
{
	gale_buffer_free(&piece->literal);
	gale_buffer_free(&piece->expression);
}

int gale_template_declare(gale_node *node, const char *option, const char *source)
{
	AUTO_PIECE struct template_piece piece = { 0 };
	for (int count = 0; count <= MAX_EXPRESSIONS; count++) {
		const char *problem = template_scan(&source, &piece);
		if (problem != NULL) {
			gale_refuse(node, option, "%s", problem);
			return -1;
		}
		if (piece.expression.size == 0)
			return count;
		if (!gale_expr_declare(node, option, piece.expression.data, GALE_EXPR_VALUE, NULL))
			return -1;
	}
	gale_refuse(node, option, "a template may have at most %d expressions", MAX_EXPRESSIONS);
	return -1;
}

gale_template *gale_template_prepare(gale_task *task, const char *source)
{
	gale_template *template = gale_alloc(1, sizeof(*template));
	AUTO_PIECE struct template_piece piece = { 0 };
	do {
		template_scan(&source, &piece);
		gale_expr *expr = NULL;
		if (piece.expression.size > 0 &&
		    !(expr = gale_expr_prepare(task, piece.expression.data, GALE_EXPR_VALUE))) {
			gale_template_free(template);
			return NULL;
		}
		GALE_APPEND(template->parts, template->count,
			    (struct template_part){ gale_strdup(piece.literal.data), expr });
	} while (piece.expression.size > 0);
	return template;
}

void gale_template_free(gale_template *template)
{
	if (template == NULL)
		return;
	for (size_t i = 0; i < template->count; i++) {
		free(template->parts[i].literal);
		gale_expr_free(template->parts[i].expr);
	}
	free(template->parts);
	gale_buffer_free(&template->value);
	gale_buffer_free(&template->text);
	free(template);
}

bool gale_template_text(gale_template *template, const void *row, gale_escape *escape,
			gale_buffer *out)
{
	for (const struct template_part *part = template->parts;; part++) {
		gale_buffer_add_string(out, part->literal);
		if (part->expr == NULL)
			return true;
		union expr_value value;
		gale_expr_store(part->expr, row, 1, &value, 0);
		if (gale_expr_over_budget(part->expr))
			return false;
		template->value.size = 0;
		gale_format_text(escape ? &template->value : out, gale_expr_kind(part->expr),
				 &value);
		if (escape != NULL)
			escape(out, gale_buffer_string(&template->value), template->value.size);
	}
}

bool gale_template_json(gale_template *template, const void *row, gale_escape *escape,
			gale_buffer *out)
{
	const struct template_part *parts = template->parts;
	const bool alone = template->count == 2 && !parts[0].literal[0] && !parts[1].literal[0];
	const gale_kind kind = alone ? gale_expr_kind(parts->expr) : GALE_TEXT;
	if (gale_kind_is_number(kind) || kind == GALE_BOOL) {
		union expr_value value;
		gale_expr_store(parts->expr, row, 1, &value, 0);
		gale_format_json(out, kind, &value);
		return !gale_expr_over_budget(parts->expr);
	}
	template->text.size = 0;
	const bool fitted = gale_template_text(template, row, escape, &template->text);
	gale_format_json_string(out, gale_buffer_string(&template->text), template->text.size);
	return fitted;
}
