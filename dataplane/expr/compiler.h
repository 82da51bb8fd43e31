// SPDX-License-Identifier: BSD-3-Clause
// The three parts of the compiler: the scanner makes tokens, the parser finds their structure,
// and the builder checks kinds and makes terms. A function that returns a term returns NULL on
// error.
#pragma once

#include "dataplane/expr/term.h"

enum { MAX_SOURCE = 1 << 20, MAX_TERMS = 1024, MAX_DEPTH = 64 };

struct expr_token {
	enum { TOKEN_END, TOKEN_SYMBOL, TOKEN_NAME, TOKEN_FIELD, TOKEN_VALUE, TOKEN_PREFIX } type;
	const char *start, *end; // in the source
	const char *word; // of a symbol, a name or a `field`
	gale_kind kind;
	union expr_value value;
	gale_prefix prefix;
};

struct compiler {
	const gale_schema *schema;
	gale_node *node; // in declare; else NULL
	const char *option; // of that node
	gale_expr *expr;
	struct expr_token token; // the current one
	char *strings_end;
	unsigned depth;
	bool in_format;
	char *error; // the first one
};

// Records an error at a place in the source, and returns NULL.
void *expr_error(struct compiler *compiler, const char *at, const char *format, ...)
	GALE_PRINTF(3, 4);

// Moves to the next token; after an error that is TOKEN_END.
void expr_scan(struct compiler *compiler);

struct term *expr_parse(struct compiler *compiler);

struct term *term_constant(struct compiler *compiler, gale_kind kind, union expr_value value);
struct term *term_named(struct compiler *compiler, const struct expr_token *name);
struct term *term_apply(struct compiler *compiler, const char *at, const char *name,
			struct term **operands, size_t count);
struct term *term_in(struct compiler *compiler, struct term *value,
		     struct expr_set *set); // takes set

// Refuses to compare the index of an interface with a constant that looks like a TCP or UDP port.
bool term_check_port(struct compiler *compiler, const char *at, const struct term *value,
		     const struct term *other);

// Converts a term to a kind. Returns NULL, without recording an error, if there is no such
// conversion.
struct term *term_as(struct compiler *compiler, const char *at, struct term *term, gale_kind kind);

// Frees all terms but the first `count`.
void terms_truncate(gale_expr *expr, size_t count);

// A template is a series of pieces: plain text, and then an expression unless the template ends.
struct template_piece {
	gale_buffer literal, expression;
};

// Reads the piece at *at, and moves on. Returns NULL, or what is wrong.
const char *template_scan(const char **at, struct template_piece *piece);
void template_piece_free(struct template_piece *piece);
#define AUTO_PIECE __attribute__((cleanup(template_piece_free)))

// Makes the terms of format(), whose argument is this token.
struct term *term_format(struct compiler *compiler, struct expr_token template);
