// SPDX-License-Identifier: BSD-3-Clause
// Cuts an expression into tokens and reads its literals.
#include <ctype.h>
#include <math.h>

#include <gale/value.h>

#include "dataplane/expr/compiler.h"
#include "dataplane/value/hex.h"

// Longer spellings come first.
static const struct {
	const char *spelling, *symbol;
} symbols[] = {
	{ "&&", "and" }, { "||", "or" }, { "==" },       { "!=" }, { "<=" }, { ">=" }, { "<<" },
	{ ">>" },        { ".." },       { "!", "not" }, { "<" },  { ">" },  { "+" },  { "-" },
	{ "*" },         { "/" },        { "%" },        { "&" },  { "|" },  { "^" },  { "~" },
	{ "(" },         { ")" },        { "[" },        { "]" },  { "," },
};

static const char *const keywords[] = { "and", "or", "not", "in" };

// Whether this character can be part of a name, a number or an address.
static bool in_word(const char *at)
{
	return isalnum((unsigned char)*at) || *at == '_' || *at == ':' ||
	       (*at == '.' && at[1] != '.') || (unsigned char)*at >= 0x80;
}

// Each token's text is kept in the expression's strings, which are twice as long as the source.
static const char *keep(struct compiler *compiler, const char *start, const char *end)
{
	char *copy = compiler->strings_end;
	compiler->strings_end = (char *)mempcpy(copy, start, (size_t)(end - start)) + 1;
	return copy;
}

static bool read_escape(const char **at, char *byte)
{
	static const char letters[] = "nrt\\\"'", bytes[] = "\n\r\t\\\"'";
	const char *text = *at;
	const char *letter = *text != '\0' ? strchr(letters, *text) : NULL;
	if (letter != NULL) {
		*byte = bytes[letter - letters];
		*at += 1;
		return true;
	}
	if (text[0] != 'x' || text[1] == '\0' || !hex_byte(text + 1, (uint8_t *)byte))
		return false;
	*at += 3;
	return true;
}

static void scan_quoted(struct compiler *compiler, struct expr_token *token)
{
	char quote = *token->start;
	char *text = compiler->strings_end, *end = text;
	const char *at = token->start + 1;
	for (; *at != quote; end++) {
		if (*at == '\0') {
			expr_error(compiler, token->start, "this quote is never closed");
			return;
		}
		*end = *at++;
		if (*end == '\\' && !read_escape(&at, end)) {
			expr_error(compiler, at - 1,
				   "expected \\\\, \\\", \\', \\n, \\r, \\t or \\xHH");
			return;
		}
	}
	compiler->strings_end = end + 1;
	token->end = at + 1;
	token->type = quote == '`' ? TOKEN_FIELD : TOKEN_VALUE;
	token->word = text;
	token->kind = GALE_TEXT;
	token->value.text = (gale_text){ text, (size_t)(end - text) };
}

static void scan_address(struct compiler *compiler, struct expr_token *token)
{
	token->type = TOKEN_VALUE;
	token->kind = GALE_MAC;
	if (gale_parse_value(GALE_MAC, token->start, (size_t)(token->end - token->start),
			     &token->value))
		return;
	if (token->end[0] == '/' && isdigit((unsigned char)token->end[1])) {
		token->type = TOKEN_PREFIX;
		for (token->end++; isdigit((unsigned char)*token->end);)
			token->end++;
	}
	const char *problem = gale_parse_prefix(token->start, (size_t)(token->end - token->start),
						&token->prefix);
	if (problem != NULL)
		expr_error(compiler, token->start, "%s", problem);
	token->kind = GALE_IP;
	token->value.ip = token->prefix.ip;
}

// Reads a number such as 10k or 1.5M. The suffixes are powers of 1000, as they are for rates.
static bool read_multiple(struct expr_token *token, size_t size)
{
	static const char letters[] = "kMGT";
	char suffix = token->start[size - 1];
	const char *letter = strchr(letters, suffix == 'K' ? 'k' : suffix);
	double number;
	if (letter == NULL || !gale_parse_value(GALE_DOUBLE, token->start, size - 1, &number))
		return false;
	number *= pow(1000, (double)(letter - letters + 1));
	token->kind =
		number < 0x1p53 && fabs(number - round(number)) < 1e-3 ? GALE_U64 : GALE_DOUBLE;
	if (token->kind == GALE_U64)
		token->value.u64 = (uint64_t)round(number);
	else
		token->value.real = number;
	return true;
}

static void scan_number(struct compiler *compiler, struct expr_token *token)
{
	bool hexadecimal = tolower((unsigned char)token->start[1]) == 'x';
	if (!hexadecimal && tolower((unsigned char)token->end[-1]) == 'e' &&
	    (*token->end == '-' || *token->end == '+'))
		for (token->end++; isdigit((unsigned char)*token->end);)
			token->end++;
	size_t size = (size_t)(token->end - token->start);
	const char *word = keep(compiler, token->start, token->end);
	token->type = TOKEN_VALUE;
	token->kind = GALE_U64;
	if (gale_parse_value(GALE_U64, word, size, &token->value) ||
	    gale_parse_duration(word, &token->value.i64) || read_multiple(token, size))
		return;
	token->kind = GALE_DOUBLE;
	if (hexadecimal || strpbrk(word, ".eE") == NULL ||
	    !gale_parse_value(GALE_DOUBLE, word, size, &token->value))
		expr_error(compiler, token->start,
			   "expected a number of at most 64 bits, such as 1500, 0x12, 2.5, 10M or "
			   "100us");
}

static void scan_word(struct compiler *compiler, struct expr_token *token)
{
	unsigned dots = 0, colons = 0;
	for (; in_word(token->end); token->end++) {
		dots += *token->end == '.';
		colons += *token->end == ':';
	}
	bool numeric = isdigit((unsigned char)*token->start) || *token->start == '.';
	if (colons > 0 || (numeric && dots > 1)) {
		scan_address(compiler, token);
	} else if (numeric) {
		scan_number(compiler, token);
	} else {
		token->type = TOKEN_NAME;
		token->word = keep(compiler, token->start, token->end);
		for (size_t i = 0; i < GALE_COUNT(keywords); i++)
			if (strcmp(token->word, keywords[i]) == 0)
				token->type = TOKEN_SYMBOL;
	}
}

static void scan_symbol(struct compiler *compiler, struct expr_token *token)
{
	for (size_t i = 0; i < GALE_COUNT(symbols); i++) {
		size_t size = strlen(symbols[i].spelling);
		if (strncmp(token->start, symbols[i].spelling, size) == 0) {
			token->type = TOKEN_SYMBOL;
			token->word = symbols[i].symbol ? symbols[i].symbol : symbols[i].spelling;
			token->end += size;
			return;
		}
	}
	expr_error(compiler, token->start, "unexpected character%s",
		   *token->start == '=' ? "; did you mean \"==\"?" : "");
}

void expr_scan(struct compiler *compiler)
{
	const char *start = compiler->token.end + strspn(compiler->token.end, " \t\r\n");
	struct expr_token token = { .type = TOKEN_END, .start = start, .end = start };
	if (*start == '"' || *start == '\'' || *start == '`')
		scan_quoted(compiler, &token);
	else if (in_word(start))
		scan_word(compiler, &token);
	else if (*start != '\0')
		scan_symbol(compiler, &token);
	if (compiler->error != NULL)
		token = (struct expr_token){ .type = TOKEN_END, .start = start, .end = "" };
	compiler->token = token;
}
