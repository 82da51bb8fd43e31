// SPDX-License-Identifier: BSD-3-Clause
// The operations that build text. Only their results can be larger than their input, so their
// memory counts against the budget.
#include <stdlib.h>
#include <sys/param.h>

#include <gale/memory.h>
#include <gale/value.h>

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

// Returns the text's memory, or NULL if the budget has no room for it.
static char *make_room(struct expr_text *text, size_t size)
{
	if (size <= text->capacity && text->capacity <= MAX(2 * size, (size_t)KEPT_BYTES))
		return text->data;
	gale_expr *expr = text->expr;
	expr_release_text(text);
	size = MAX(size, MIN(2 * size, (size_t)KEPT_BYTES));
	const size_t total = charged(expr->text_bytes + size);
	if (expr->account.task != NULL &&
	    !gale_charge(&expr->account, total - expr->account.used)) {
		expr->over_budget = true;
		gale_abort_over_budget(expr->account.task, "build less text");
		return NULL;
	}
	expr->text_bytes += size;
	text->capacity = size;
	return text->data = gale_resize(NULL, size + GALE_VIEW_PADDING, 1);
}

static char *append(char *to, gale_text text)
{
	return text.size > 0 ? mempcpy(to, text.data, text.size) : to;
}

// Returns where `size` bytes of results go. Over budget, it makes them all empty and returns NULL.
static char *begin_results(const struct term *term, size_t count, size_t size)
{
	static const char empty[GALE_VIEW_PADDING];
	char *data = make_room(term->text, size);
	for (size_t i = 0; data == NULL && i < count; i++)
		((gale_text *)term->column)[i] = (gale_text){ empty, 0 };
	return data;
}

// Each result ends in a NUL, as a literal does. Returns where the next one begins.
static char *end_result(gale_text *result, const char *start, char *end)
{
	*result = (gale_text){ start, (size_t)(end - start) };
	*end = '\0';
	return end + 1;
}

static size_t total_size(const gale_text *texts, size_t count)
{
	size_t size = 0;
	for (size_t i = 0; i < count; i++)
		size += texts[i].size;
	return size;
}

void expr_show(const struct term *term, struct expr_batch batch)
{
	gale_text *results = term->column;
	const gale_kind kind = term->operands[0]->kind;
	const char *value = term->operands[0]->column;
	const size_t stride = gale_kind_size(kind);
	const size_t hex =
		kind == GALE_BYTES ? 2 * total_size((const void *)value, batch.count) : 0;
	char *to = begin_results(term, batch.count, hex + (size_t)batch.count * GALE_SHOWN_MAX);
	for (size_t i = 0; to && i < batch.count; i++, value += stride) {
		gale_buffer room = { to, .capacity = SIZE_MAX }; // it was made above
		gale_format_text(&room, kind, value);
		to = end_result(&results[i], to, to + room.size);
	}
}

static void show_figures(const struct term *term, struct expr_batch batch, const gale_text *units)
{
	gale_text *results = term->column;
	const double *amounts = term->operands[0]->column;
	char *to = begin_results(term, batch.count,
				 (units ? total_size(units, batch.count) : 0) +
					 (size_t)batch.count * GALE_SHOWN_MAX);
	for (size_t i = 0; to && i < batch.count; i++) {
		// A unit may be longer than a gale_shown, so it replaces one of a single letter.
		const bool has_unit = units && units[i].size > 0;
		char *end = stpcpy(to, gale_human(amounts[i], has_unit ? "u" : "").text);
		to = end_result(&results[i], to, has_unit ? append(end - 1, units[i]) : end);
	}
}

void expr_human(const struct term *term, struct expr_batch batch)
{
	show_figures(term, batch, NULL);
}

void expr_human_unit(const struct term *term, struct expr_batch batch)
{
	show_figures(term, batch, term->operands[1]->column);
}

void expr_human_duration(const struct term *term, struct expr_batch batch)
{
	gale_text *results = term->column;
	const double *durations = term->operands[0]->column;
	char *to = begin_results(term, batch.count, (size_t)batch.count * GALE_SHOWN_MAX);
	for (size_t i = 0; to && i < batch.count; i++)
		to = end_result(&results[i], to,
				stpcpy(to, gale_human_duration(durations[i]).text));
}

void expr_cidr(const struct term *term, struct expr_batch batch)
{
	gale_text *results = term->column;
	const gale_ip *ips = term->operands[0]->column;
	const uint64_t *for4 = term->operands[1]->column, *for6 = term->operands[2]->column;
	char *to = begin_results(term, batch.count, (size_t)batch.count * GALE_SHOWN_MAX);
	for (size_t i = 0; to && i < batch.count; i++) {
		const gale_prefix prefix = expr_prefix_of(&ips[i], for4[i], for6[i]);
		char *end = stpcpy(to, gale_show(GALE_IP, &prefix.ip).text);
		end = stpcpy(stpcpy(end, "/"), gale_show(GALE_U8, &prefix.length).text);
		to = end_result(&results[i], to, end);
	}
}

void expr_join(const struct term *term, struct expr_batch batch)
{
	gale_text *results = term->column;
	const gale_text *first = term->operands[0]->column, *second = term->operands[1]->column;
	size_t size = 0;
	for (size_t i = 0; i < batch.count; i++)
		size += first[i].size + second[i].size + 1;
	char *to = begin_results(term, batch.count, size);
	if (to == NULL)
		return;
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

bool expr_builds_text(kernel *run)
{
	return run == expr_join || run == expr_cidr || run == expr_show || run == expr_human ||
	       run == expr_human_unit || run == expr_human_duration;
}
