// SPDX-License-Identifier: BSD-3-Clause
// format("... {expression} ..."), which is compiled as its pieces joined with +.
#include <gale/memory.h>

#include "dataplane/expr/compiler.h"

static struct term *join(struct compiler *compiler, const char *at, struct term *left,
			 struct term *right)
{
	return left && right ? term_apply(compiler, at, "+", (struct term *[]){ left, right }, 2)
			     : right;
}

static struct term *literal_of(struct compiler *compiler, const gale_buffer *text)
{
	const gale_text kept = { memcpy(compiler->strings_end, text->data, text->size),
				 text->size };
	compiler->strings_end += text->size + 1;
	return term_constant(compiler, GALE_TEXT, (union expr_value){ .text = kept });
}

static struct term *text_of(struct compiler *compiler, const char *at, const char *source)
{
	const struct expr_token outer = compiler->token;
	compiler->token.end = source;
	compiler->in_format = true;
	struct term *value = expr_parse(compiler);
	compiler->in_format = false;
	compiler->token = outer;
	return value ? term_apply(compiler, at, "text", &value, 1) : NULL;
}

struct term *term_format(struct compiler *compiler, struct expr_token template)
{
	const char *at = template.start;
	if (template.type != TOKEN_VALUE || template.kind != GALE_TEXT || compiler->in_format ||
	    memchr(template.word, '\0', template.value.text.size) != NULL)
		return expr_error(compiler, at,
				  "format takes one text in quotes, such as \"{dst} is down\", "
				  "with no other format in it");
	// The tokens of the pieces need room of their own, as those of the whole source did.
	struct expr_text *strings = gale_alloc(1, sizeof(*strings));
	*strings = (struct expr_text){
		compiler->expr, gale_alloc(2 * template.value.text.size + GALE_VIEW_PADDING, 1)
	};
	GALE_APPEND(compiler->expr->texts, compiler->expr->text_count, strings);
	char *const outer_strings = compiler->strings_end;
	compiler->strings_end = strings->data;

	AUTO_PIECE struct template_piece piece = { 0 };
	struct term *result = NULL;
	const char *rest = template.word;
	do {
		const char *problem = template_scan(&rest, &piece);
		if (problem != NULL)
			expr_error(compiler, at, "%s", problem);
		else if (piece.literal.size > 0 || piece.expression.size == 0)
			result = join(compiler, at, result, literal_of(compiler, &piece.literal));
		if (piece.expression.size > 0 && compiler->error == NULL)
			result = join(compiler, at, result,
				      text_of(compiler, at, piece.expression.data));
	} while (*rest != '\0' && compiler->error == NULL);
	compiler->strings_end = outer_strings;
	return compiler->error == NULL ? result : NULL;
}
