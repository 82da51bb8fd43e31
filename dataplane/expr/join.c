// SPDX-License-Identifier: BSD-3-Clause
// Joins texts. This is the only operation whose results can be larger than its input, so its memory
// counts against the budget.
#include <stdlib.h>
#include <sys/param.h>

#include <gale/memory.h>

#include "dataplane/expr/term.h"

// An expression may have this much text outside the budget. So one with texts of ordinary lengths
// keeps working after an aggregate on live input has taken all of the budget.
enum { UNCHARGED_BYTES = 1 << 20 };

// A buffer up to this size is kept for the next batch.
enum { KEPT_BYTES = 256 << 10 };

static size_t charged(size_t bytes)
{
	return MAX(bytes, (size_t)UNCHARGED_BYTES) - UNCHARGED_BYTES;
}

void expr_release_text(struct expr_text *text)
{
	if (text == NULL)
		return;
	gale_expr *expr = text->expr;
	expr->text_bytes -= text->capacity;
	if (expr->account.used > charged(expr->text_bytes))
		gale_refund(&expr->account, expr->account.used - charged(expr->text_bytes));
	free(text->data);
	*text = (struct expr_text){ expr };
}

static bool make_room(struct expr_text *text, size_t size)
{
	if (size <= text->capacity && text->capacity <= MAX(2 * size, (size_t)KEPT_BYTES))
		return true;
	gale_expr *expr = text->expr;
	expr_release_text(text);
	size = MAX(size, MIN(2 * size, (size_t)KEPT_BYTES));
	const size_t total = charged(expr->text_bytes + size);
	if (expr->account.task != NULL &&
	    !gale_charge(&expr->account, total - expr->account.used)) {
		expr->over_budget = true;
		return gale_abort_over_budget(expr->account.task, "join less text with +");
	}
	expr->text_bytes += size;
	*text = (struct expr_text){ expr, gale_resize(NULL, size + GALE_VIEW_PADDING, 1), size };
	return true;
}

static char *append(char *to, gale_text text)
{
	return text.size > 0 ? mempcpy(to, text.data, text.size) : to;
}

// Each result ends in a NUL, as a literal does.
void expr_join(const struct term *term, struct expr_batch batch)
{
	static const char empty[GALE_VIEW_PADDING];
	gale_text *results = term->column;
	const gale_text *first = term->operands[0]->column, *second = term->operands[1]->column;
	size_t size = 0;
	for (size_t i = 0; i < batch.count; i++)
		size += first[i].size + second[i].size + 1;
	if (!make_room(term->text, size)) {
		for (size_t i = 0; i < batch.count; i++)
			results[i] = (gale_text){ empty, 0 };
		return;
	}
	char *to = term->text->data;
	for (size_t i = 0; i < batch.count; i++) {
		results[i] = (gale_text){ to, first[i].size + second[i].size };
		to = append(append(to, first[i]), second[i]);
		*to++ = '\0';
	}
	// Only this term reads its operands, so a + b + c + d needs two large buffers at a time.
	for (size_t i = 0; i < 2; i++) {
		const struct term *operand = term->operands[i];
		if (operand->run == expr_join && operand->text->capacity > KEPT_BYTES)
			expr_release_text(operand->text);
	}
}
