// SPDX-License-Identifier: BSD-3-Clause
// The grammar, by precedence climbing. It is Python's: bit operators bind tighter than comparisons.
#include <gale/value.h>

#include "dataplane/expr/compiler.h"

enum expr_level {
	NONE,
	OR,
	AND,
	NOT,
	COMPARE,
	BIT_OR,
	BIT_XOR,
	BIT_AND,
	SHIFT,
	SUM,
	PRODUCT,
	SIGN
};

static const struct {
	const char *symbol;
	enum expr_level level;
} infixes[] = {
	{ "or", OR },      { "and", AND },     { "==", COMPARE }, { "!=", COMPARE },
	{ "<", COMPARE },  { "<=", COMPARE },  { ">", COMPARE },  { ">=", COMPARE },
	{ "in", COMPARE }, { "not", COMPARE }, { "|", BIT_OR },   { "^", BIT_XOR },
	{ "&", BIT_AND },  { "<<", SHIFT },    { ">>", SHIFT },   { "+", SUM },
	{ "-", SUM },      { "*", PRODUCT },   { "/", PRODUCT },  { "%", PRODUCT },
};

// Parses the operators that bind at least as tightly as `least`. MAX_DEPTH bounds the recursion.
static struct term *parse_from(struct compiler *compiler, enum expr_level least);

static bool at_symbol(const struct compiler *compiler, const char *symbol)
{
	return compiler->token.type == TOKEN_SYMBOL && strcmp(compiler->token.word, symbol) == 0;
}

static bool take(struct compiler *compiler, const char *symbol)
{
	if (!at_symbol(compiler, symbol))
		return false;
	expr_scan(compiler);
	return true;
}

static void *expected(struct compiler *compiler, const char *what)
{
	return expr_error(compiler, compiler->token.start, "expected %s", what);
}

static enum expr_level infix_level(const struct compiler *compiler)
{
	for (size_t i = 0; i < GALE_COUNT(infixes); i++)
		if (at_symbol(compiler, infixes[i].symbol))
			return infixes[i].level;
	return NONE;
}

static struct term *parse_call(struct compiler *compiler, const struct expr_token *name)
{
	if (strcmp(name->word, "format") == 0) {
		struct term *text = term_format(compiler, compiler->token);
		expr_scan(compiler);
		return take(compiler, ")")
			       ? text
			       : expected(compiler,
					  "\")\"; values go in the text, as in \"{dst}\"");
	}
	struct term *operands[MAX_OPERANDS];
	size_t count = 0;
	do {
		operands[count] = parse_from(compiler, OR);
		if (operands[count++] == NULL)
			return NULL;
	} while (count < MAX_OPERANDS && take(compiler, ","));
	if (!take(compiler, ")"))
		return expected(compiler, "\")\"");
	if (count == 1 && strcmp(name->word, "time") == 0)
		return expr_error(compiler, name->start,
				  "time needs the number's unit, as in time(seconds, 1s)");
	return term_apply(compiler, name->start, name->word, operands, count);
}

static struct term *parse_operand(struct compiler *compiler)
{
	struct expr_token token = compiler->token;
	if (take(compiler, "(")) {
		struct term *inner = parse_from(compiler, OR);
		return take(compiler, ")") ? inner : expected(compiler, "\")\"");
	}
	if (take(compiler, "not") || take(compiler, "-") || take(compiler, "~")) {
		struct term *operand = parse_from(compiler, token.word[0] == 'n' ? NOT : SIGN);
		return operand ? term_apply(compiler, token.start, token.word, &operand, 1) : NULL;
	}
	if (token.type == TOKEN_PREFIX)
		return expr_error(compiler, token.start, "a prefix can only follow \"in\"");
	if (token.type == TOKEN_END || token.type == TOKEN_SYMBOL)
		return expected(compiler, "a field or a value");
	expr_scan(compiler);
	if (token.type == TOKEN_VALUE)
		return term_constant(compiler, token.kind, token.value);
	if (token.type == TOKEN_NAME && take(compiler, "("))
		return parse_call(compiler, &token);
	return term_named(compiler, &token);
}

static const struct term *parse_bound(struct compiler *compiler, gale_kind kind)
{
	const char *at = compiler->token.start;
	struct term *term = parse_from(compiler, BIT_OR);
	if (term == NULL)
		return NULL;
	if (kind == GALE_U64 && term->kind == GALE_I64 && term->value.i64 >= 0)
		term->kind = GALE_U64;
	term = term->run == NULL ? term_as(compiler, at, term, kind) : NULL;
	return term ? term
		    : expr_error(compiler, at, "expected a constant %s", gale_kind_name(kind));
}

static bool parse_prefix(struct compiler *compiler, struct expr_set *set)
{
	struct expr_token *token = &compiler->token;
	const char *problem = "expected an address or a prefix";
	if (token->type == TOKEN_VALUE && token->kind == GALE_TEXT)
		problem = gale_parse_prefix(token->value.text.data, token->value.text.size,
					    &token->prefix);
	else if (token->kind == GALE_IP)
		problem = NULL;
	if (problem != NULL)
		return expr_error(compiler, token->start, "%s", problem);
	set_add_prefix(set, token->prefix);
	expr_scan(compiler);
	return true;
}

static bool parse_member(struct compiler *compiler, struct expr_set *set, gale_kind kind,
			 const struct term *value)
{
	if (kind == GALE_IP)
		return parse_prefix(compiler, set);
	const char *at = compiler->token.start;
	size_t term_count = compiler->expr->term_count;
	const struct term *low = parse_bound(compiler, kind);
	const struct term *high = low && take(compiler, "..") ? parse_bound(compiler, kind) : low;
	if (high == NULL || !term_check_port(compiler, at, value, high))
		return false;
	if (gale_compare(kind, &low->value, &high->value) > 0)
		return expr_error(compiler, at, "this range ends before it starts");
	set_add(set, low, high);
	terms_truncate(compiler->expr, term_count);
	return true;
}

static bool parse_members(struct compiler *compiler, struct expr_set *set, gale_kind kind,
			  const struct term *value)
{
	if (!take(compiler, "["))
		return parse_member(compiler, set, kind, value);
	while (!take(compiler, "]")) {
		if (!parse_member(compiler, set, kind, value))
			return false;
		if (!take(compiler, ",") && !at_symbol(compiler, "]"))
			return expected(compiler, "\",\" or \"]\"");
	}
	return true;
}

static struct term *parse_in(struct compiler *compiler, struct term *value)
{
	const char *at = compiler->token.start;
	bool negated = take(compiler, "not");
	if (!take(compiler, "in"))
		return expected(compiler, "\"in\" after \"not\"");
	gale_kind kind = value->kind == GALE_BYTES ? GALE_TEXT : value->kind;
	struct expr_set *set = set_new(kind);
	if (!parse_members(compiler, set, kind, value)) {
		set_free(set);
		return NULL;
	}
	struct term *term = term_in(compiler, value, set);
	return term && negated ? term_apply(compiler, at, "not", &term, 1) : term;
}

static struct term *parse_infix(struct compiler *compiler, struct term *left, enum expr_level level)
{
	if (at_symbol(compiler, "in") || at_symbol(compiler, "not"))
		return parse_in(compiler, left);
	struct expr_token symbol = compiler->token;
	expr_scan(compiler);
	struct term *operands[] = { left, parse_from(compiler, level + 1) };
	return operands[1] ? term_apply(compiler, symbol.start, symbol.word, operands, 2) : NULL;
}

static struct term *parse_from(struct compiler *compiler, enum expr_level least)
{
	if (++compiler->depth > MAX_DEPTH)
		return expr_error(compiler, compiler->token.start, "nested more than %d deep",
				  MAX_DEPTH);
	struct term *term = parse_operand(compiler);
	for (enum expr_level level; term != NULL && (level = infix_level(compiler)) >= least;) {
		term = parse_infix(compiler, term, level);
		if (level == COMPARE && infix_level(compiler) == COMPARE)
			term = expected(compiler, "\"and\" or \"or\" between comparisons");
	}
	compiler->depth--;
	return term;
}

struct term *expr_parse(struct compiler *compiler)
{
	expr_scan(compiler);
	struct term *term = parse_from(compiler, OR);
	if (compiler->token.type != TOKEN_END)
		expected(compiler, "an operator");
	return compiler->error == NULL ? term : NULL;
}
