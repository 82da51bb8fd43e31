// SPDX-License-Identifier: BSD-3-Clause
// The three parts of the compiler: the scanner makes tokens, the parser finds their structure,
// and the builder checks kinds and makes terms. Whatever returns a term returns NULL on a fault.
#pragma once

#include "dataplane/expr/term.h"

enum { MAX_SOURCE = 1 << 20, MAX_TERMS = 1024, MAX_DEPTH = 64 };

struct token {
	enum { TOKEN_END, TOKEN_SYMBOL, TOKEN_NAME, TOKEN_FIELD, TOKEN_VALUE, TOKEN_PREFIX } type;
	const char *start, *end; // in the source
	const char *word; // of a symbol, a name or a `field`
	gale_kind kind;
	union value value;
	gale_prefix prefix;
};

struct compiler {
	const gale_schema *schema;
	gale_expr *expr;
	struct token token; // the one in hand
	char *strings_end;
	unsigned depth;
	char *error; // the first fault
};

// Notes a fault at a place in the source, and returns NULL.
void *expr_fault(struct compiler *compiler, const char *at, const char *format, ...)
	GALE_PRINTF(3, 4);

// Moves to the next token; after a fault that is TOKEN_END.
void expr_scan(struct compiler *compiler);

struct term *expr_parse(struct compiler *compiler);

struct term *term_constant(struct compiler *compiler, gale_kind kind, union value value);
struct term *term_named(struct compiler *compiler, const struct token *name);
struct term *term_apply(struct compiler *compiler, const char *at, const char *name,
			struct term **operands, size_t count);
struct term *term_in(struct compiler *compiler, struct term *value, struct set *set); // takes set

// NULL, without a fault, if the term cannot stand as that kind.
struct term *term_as(struct compiler *compiler, const char *at, struct term *term, gale_kind kind);

// Frees all terms but the first `count`.
void terms_truncate(gale_expr *expr, size_t count);
