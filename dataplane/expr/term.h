// SPDX-License-Identifier: BSD-3-Clause
// A compiled expression is a list of terms, each after its operands. A term computes a whole
// column of values in one plain loop, so the cost of interpreting is paid once a batch.
#pragma once

#include <sys/param.h>

#include <gale/buffer.h>
#include <gale/expr.h>
#include <gale/prefix.h>

enum { MAX_OPERANDS = 3 };

// Narrow integers are widened as they are loaded, so no term has a kind below GALE_U64.
union expr_value {
	uint64_t u64;
	int64_t i64;
	double real;
	bool truth;
	gale_ip ip;
	gale_mac mac;
	gale_text text;
};

struct expr_batch {
	const char *rows;
	size_t stride;
	unsigned count;
};

struct term;
typedef void kernel(const struct term *term, struct expr_batch batch);

struct expr_text {
	gale_expr *expr;
	char *data;
	size_t capacity;
};

struct term {
	kernel *run; // NULL for a constant
	gale_kind kind;
	bool tests_bits; // it is an `&`, which may be used as a condition
	void *column; // points at `value` until the expression is complete
	union expr_value value;
	const struct term *operands[MAX_OPERANDS];
	gale_field field; // of a term that loads one
	struct expr_set *set; // of an `in`
	struct expr_text *text; // holds the results of a term that builds text
};

struct gale_expr {
	struct term **terms; // the last is the result
	size_t term_count;
	size_t stride;
	char *strings; // the text literals
	char *columns;
	struct expr_text **texts; // owned here, because a set may keep text whose term is gone
	size_t text_count, text_bytes;
	gale_account account; // for the texts; it has no task unless the expression was prepared
	bool over_budget;
};

// An operator or function for one combination of kinds.
struct expr_operation {
	const char *name;
	kernel *run;
	gale_kind result;
	gale_kind operands[MAX_OPERANDS]; // 0 past the last
};

// Ends with { 0 }. The overloads of a name go from narrow to wide: the first that fits is taken.
extern const struct expr_operation expr_operations[];

// Returns the kernel that loads a field of this kind, and in *loaded the kind of its column.
kernel *expr_loader(gale_kind field, gale_kind *loaded);
void expr_copy(gale_kind kind, const void *from, size_t from_stride, void *to, size_t to_stride,
	       unsigned count);

// An IPv4-mapped address lies in an IPv4 prefix. With the IPv6 length, all of them would become ::.
static inline gale_prefix expr_prefix_of(const gale_ip *ip, uint64_t for4, uint64_t for6)
{
	const gale_ip plain = gale_ip_unmap(ip);
	const uint8_t length = gale_ip_is4(&plain) ? MIN(for4, 32) : MIN(for6, 128);
	return (gale_prefix){ gale_ip_mask(&plain, length), length };
}

// These build text: two texts joined, a prefix such as 10.1.2.0/24, any value, and figures such as
// 1.20 Gb/s and 56.2 ms. Once a join has run, expr_release_text may free the results of an operand.
kernel expr_join, expr_cidr, expr_show, expr_human, expr_human_unit, expr_human_duration;
bool expr_builds_text(kernel *run);
void expr_release_text(struct expr_text *text);

// The right side of `in`. Members are added as ranges of one kind, or as prefixes.
struct expr_set *set_new(gale_kind kind);
void set_add(struct expr_set *set, const struct term *low, const struct term *high);
void set_add_prefix(struct expr_set *set, gale_prefix prefix);
kernel *set_finish(struct expr_set *set);
void set_free(struct expr_set *set);
