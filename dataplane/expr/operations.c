// SPDX-License-Identifier: BSD-3-Clause
// The operators and functions. Each has a result for every input: integers wrap, and nothing traps.
#include <math.h>

#include <gale/value.h>

#include "dataplane/expr/term.h"

typedef uint64_t u64;
typedef int64_t i64;
typedef __int128 wide; // holds both

#define KERNEL(name, R, A, B, C, formula)                                                          \
	static void name(const struct term *term, struct expr_batch batch)                         \
	{                                                                                          \
		R *restrict results = term->column;                                                \
		const A *first = term->operands[0]->column;                                        \
		const B *second = term->operands[1]->column;                                       \
		const C *third = term->operands[2]->column;                                        \
		for (size_t i = 0; i < batch.count; i++) {                                         \
			__attribute__((unused)) A a = first[i];                                    \
			__attribute__((unused)) B b = second[i];                                   \
			__attribute__((unused)) C c = third[i];                                    \
			results[i] = (formula);                                                    \
		}                                                                                  \
	}

// The operands that a term lacks repeat its first.
#define UNARY(name, R, A, formula) KERNEL(name, R, A, A, A, formula)
#define BINARY(name, R, A, B, formula) KERNEL(name, R, A, B, A, formula)

static inline i64 saturate(double number)
{
	if (isnan(number))
		return 0;
	return number >= 0x1p63 ? INT64_MAX : number < -0x1p63 ? INT64_MIN : (i64)number;
}

static inline i64 saturate_wide(wide number)
{
	return number > INT64_MAX ? INT64_MAX : number < INT64_MIN ? INT64_MIN : (i64)number;
}

// The whole units are converted apart, since a double has too few digits for nanoseconds since
// 1970.
static inline i64 scale_real(double number, i64 unit)
{
	return saturate_wide((wide)saturate(number) * unit +
			     saturate(round((number - trunc(number)) * (double)unit)));
}

static inline bool holds_at(gale_text text, size_t offset, gale_text part)
{
	return text.size >= part.size &&
	       (part.size == 0 || memcmp(text.data + offset, part.data, part.size) == 0);
}

static inline u64 big_endian(gale_text bytes, u64 offset, unsigned width)
{
	if (offset > bytes.size || bytes.size - offset < width)
		return 0;
	u64 number = 0;
	for (unsigned i = 0; i < width; i++)
		number = number << 8 | (uint8_t)bytes.data[offset + i];
	return number;
}

// The lengths are nearly always constants, so their masks are made only when they change.
static void mask(const struct term *term, struct expr_batch batch)
{
	typedef uint8_t address __attribute__((vector_size(sizeof(gale_ip)), aligned(1)));
	address *restrict results = term->column;
	const gale_ip *ips = term->operands[0]->column;
	const u64 *for4 = term->operands[1]->column, *for6 = term->operands[2]->column;
	gale_ip masks[2]; // for IPv6 and for IPv4
	for (size_t i = 0; i < batch.count; i++) {
		if (i == 0 || for4[i] != for4[i - 1] || for6[i] != for6[i - 1]) {
			for (unsigned is4 = 0; is4 < 2; is4++) {
				const gale_ip ones = gale_ip_from_number(~(gale_ip_number)0, is4);
				masks[is4] = expr_prefix_of(&ones, for4[i], for6[i]).ip;
			}
		}
		const gale_ip plain = gale_ip_unmap(&ips[i]);
		results[i] =
			*(const address *)&plain & *(const address *)&masks[gale_ip_is4(&plain)];
	}
}

// clang-format off
#define COMPARISON(name, op)                                                                       \
	BINARY(name##_uu, bool, u64, u64, a op b)                                                  \
	BINARY(name##_ui, bool, u64, i64, (wide)a op (wide)b)                                      \
	BINARY(name##_iu, bool, i64, u64, (wide)a op (wide)b)                                      \
	BINARY(name##_ii, bool, i64, i64, a op b)                                                  \
	BINARY(name##_real, bool, double, double, a op b)

#define ORDER(name, op)                                                                            \
	COMPARISON(name, op)                                                                       \
	BINARY(name##_text, bool, gale_text, gale_text, gale_compare(GALE_TEXT, &a, &b) op 0)      \
	BINARY(name##_ip, bool, gale_ip, gale_ip, gale_ip_compare(&a, &b) op 0)                    \
	BINARY(name##_mac, bool, gale_mac, gale_mac, memcmp(&a, &b, sizeof(a)) op 0)

#define EQUALITY(name, op)                                                                         \
	COMPARISON(name, op)                                                                       \
	BINARY(name##_text, bool, gale_text, gale_text,                                            \
	       (a.size == b.size && holds_at(a, 0, b)) op true)                                    \
	BINARY(name##_bool, bool, bool, bool, a op b)                                              \
	BINARY(name##_ip, bool, gale_ip, gale_ip, memcmp(&a, &b, sizeof(a)) op 0)                  \
	BINARY(name##_mac, bool, gale_mac, gale_mac, memcmp(&a, &b, sizeof(a)) op 0)

#define EXTREME(name, op)                                                                          \
	BINARY(name##_u64, u64, u64, u64, a op b ? a : b)                                          \
	BINARY(name##_i64, i64, i64, i64, a op b ? a : b)                                          \
	BINARY(name##_real, double, double, double, a op b ? a : b)                                \
	BINARY(name##_ip, gale_ip, gale_ip, gale_ip, gale_ip_compare(&a, &b) op 0 ? a : b)         \
	BINARY(name##_mac, gale_mac, gale_mac, gale_mac, memcmp(&a, &b, sizeof(a)) op 0 ? a : b)

EQUALITY(equal, ==)
EQUALITY(unequal, !=)
ORDER(less, <)
ORDER(at_most, <=)
ORDER(greater, >)
ORDER(at_least, >=)
EXTREME(min, <)
EXTREME(max, >)

// Signed integers and times share these: the bits are the same.
BINARY(add, u64, u64, u64, a + b)
BINARY(subtract, u64, u64, u64, a - b)
BINARY(multiply, u64, u64, u64, a * b)
UNARY(negate, u64, u64, -a)
UNARY(same, u64, u64, a)
BINARY(bit_and, u64, u64, u64, a & b)
BINARY(bit_or, u64, u64, u64, a | b)
BINARY(bit_xor, u64, u64, u64, a ^ b)
UNARY(bit_not, u64, u64, ~a)
BINARY(shift_left, u64, u64, u64, b < 64 ? a << b : 0)

BINARY(shift_right, u64, u64, u64, b < 64 ? a >> b : 0)
BINARY(shift_right_i64, i64, i64, u64, a >> (b < 64 ? b : 63))
BINARY(modulo, u64, u64, u64, b == 0 ? 0 : a % b)
BINARY(modulo_i64, i64, i64, i64, b == 0 || b == -1 ? 0 : a % b)
UNARY(abs_i64, u64, i64, a < 0 ? -(u64)a : (u64)a)

BINARY(add_real, double, double, double, a + b)
BINARY(subtract_real, double, double, double, a - b)
BINARY(multiply_real, double, double, double, a * b)
BINARY(divide_real, double, double, double, a / b)
UNARY(negate_real, double, double, -a)
UNARY(same_real, double, double, a)
UNARY(abs_real, double, double, fabs(a))
UNARY(real_of_u64, double, u64, (double)a)
UNARY(real_of_i64, double, i64, (double)a)
UNARY(int_of_real, i64, double, saturate(a))
UNARY(int_of_bool, u64, bool, a)
UNARY(round_real, i64, double, saturate(round(a)))

BINARY(both, bool, bool, bool, a & b)
BINARY(either, bool, bool, bool, a | b)
UNARY(invert, bool, bool, !a)
UNARY(nonzero, bool, u64, a != 0)

KERNEL(if_word, u64, bool, u64, u64, a ? b : c)
KERNEL(if_bool, bool, bool, bool, bool, a ? b : c)
KERNEL(if_ip, gale_ip, bool, gale_ip, gale_ip, a ? b : c)
KERNEL(if_mac, gale_mac, bool, gale_mac, gale_mac, a ? b : c)
KERNEL(if_text, gale_text, bool, gale_text, gale_text, a ? b : c)

UNARY(unmap, gale_ip, gale_ip, gale_ip_unmap(&a))
UNARY(is_ipv4, bool, gale_ip, gale_ip_is4(&a))
UNARY(is_ipv6, bool, gale_ip, !gale_ip_is4(&a))

BINARY(time_of_u64, i64, u64, i64, saturate_wide((wide)a * b))
BINARY(time_of_i64, i64, i64, i64, saturate_wide((wide)a * b))
BINARY(time_of_real, i64, double, i64, scale_real(a, b))

UNARY(same_text, gale_text, gale_text, a)
UNARY(length, u64, gale_text, a.size)
BINARY(starts_with, bool, gale_text, gale_text, holds_at(a, 0, b))
BINARY(ends_with, bool, gale_text, gale_text, holds_at(a, a.size - b.size, b))
BINARY(contains, bool, gale_text, gale_text,
       b.size == 0 || (a.size >= b.size && memmem(a.data, a.size, b.data, b.size) != NULL))
BINARY(byte_at, u64, gale_text, u64, big_endian(a, b, 1))
BINARY(be16_at, u64, gale_text, u64, big_endian(a, b, 2))
BINARY(be32_at, u64, gale_text, u64, big_endian(a, b, 4))

#define U GALE_U64
#define I GALE_I64
#define D GALE_DOUBLE
#define B GALE_BOOL
#define T GALE_TIME
#define S GALE_TEXT

#define ORDER_FORMS(symbol, name)                                                                  \
	{ symbol, name##_uu, B, { U, U } }, { symbol, name##_ui, B, { U, I } },                    \
	{ symbol, name##_iu, B, { I, U } }, { symbol, name##_ii, B, { I, I } },                    \
	{ symbol, name##_real, B, { D, D } }, { symbol, name##_text, B, { S, S } },                \
	{ symbol, name##_ii, B, { T, T } }, { symbol, name##_ip, B, { GALE_IP, GALE_IP } },        \
	{ symbol, name##_mac, B, { GALE_MAC, GALE_MAC } }

#define EQUALITY_FORMS(symbol, name) ORDER_FORMS(symbol, name), { symbol, name##_bool, B, { B, B } }

#define EXTREME_FORMS(name)                                                                        \
	{ #name, name##_u64, U, { U, U } }, { #name, name##_i64, I, { I, I } },                    \
	{ #name, name##_real, D, { D, D } }, { #name, name##_i64, T, { T, T } },                  \
	{ #name, name##_ip, GALE_IP, { GALE_IP, GALE_IP } },                                       \
	{ #name, name##_mac, GALE_MAC, { GALE_MAC, GALE_MAC } }

#define INTEGER_FORMS(symbol, run) { symbol, run, U, { U, U } }, { symbol, run, I, { I, I } }

const struct expr_operation expr_operations[] = {
	EQUALITY_FORMS("==", equal),
	EQUALITY_FORMS("!=", unequal),
	ORDER_FORMS("<", less),
	ORDER_FORMS("<=", at_most),
	ORDER_FORMS(">", greater),
	ORDER_FORMS(">=", at_least),

	INTEGER_FORMS("+", add), { "+", add_real, D, { D, D } },
	{ "+", add, T, { T, I } }, { "+", add, T, { I, T } }, { "+", expr_join, S, { S, S } },
	{ "-", subtract, I, { I, I } }, { "-", subtract_real, D, { D, D } },
	{ "-", subtract, I, { T, T } }, { "-", subtract, T, { T, I } },
	{ "-", negate, I, { I } }, { "-", negate_real, D, { D } },
	INTEGER_FORMS("*", multiply), { "*", multiply_real, D, { D, D } },
	{ "/", divide_real, D, { D, D } },
	{ "%", modulo, U, { U, U } }, { "%", modulo_i64, I, { I, I } },

	INTEGER_FORMS("&", bit_and),
	INTEGER_FORMS("|", bit_or),
	INTEGER_FORMS("^", bit_xor),
	{ "~", bit_not, U, { U } }, { "~", bit_not, I, { I } },
	{ "<<", shift_left, U, { U, U } }, { "<<", shift_left, I, { I, U } },
	{ ">>", shift_right, U, { U, U } }, { ">>", shift_right_i64, I, { I, U } },

	{ "and", both, B, { B, B } },
	{ "or", either, B, { B, B } },
	{ "not", invert, B, { B } },

	{ "if", if_word, U, { B, U, U } }, { "if", if_word, I, { B, I, I } },
	{ "if", if_word, D, { B, D, D } }, { "if", if_bool, B, { B, B, B } },
	{ "if", if_text, GALE_BYTES, { B, GALE_BYTES, GALE_BYTES } },
	{ "if", if_text, S, { B, S, S } }, { "if", if_word, T, { B, T, T } },
	{ "if", if_ip, GALE_IP, { B, GALE_IP, GALE_IP } },
	{ "if", if_mac, GALE_MAC, { B, GALE_MAC, GALE_MAC } },
	EXTREME_FORMS(min),
	EXTREME_FORMS(max),
	{ "abs", same, U, { U } }, { "abs", abs_i64, U, { I } }, { "abs", abs_real, D, { D } },
	{ "round", same, U, { U } }, { "round", same, I, { I } }, { "round", round_real, I, { D } },
	{ "int", same, U, { U } }, { "int", same, I, { I } }, { "int", int_of_real, I, { D } },
	{ "int", int_of_bool, U, { B } }, { "int", same, I, { T } },
	{ "double", real_of_u64, D, { U } }, { "double", real_of_i64, D, { I } },
	{ "double", same_real, D, { D } },
	{ "bool", nonzero, B, { I } },
	{ "time", time_of_u64, T, { U, I } }, { "time", time_of_i64, T, { I, I } },
	{ "time", time_of_real, T, { D, I } },

	{ "text", expr_show, S, { GALE_BYTES } }, { "text", same_text, S, { S } },
	{ "text", expr_show, S, { U } }, { "text", expr_show, S, { I } },
	{ "text", expr_show, S, { D } }, { "text", expr_show, S, { B } },
	{ "text", expr_show, S, { T } }, { "text", expr_show, S, { GALE_IP } },
	{ "text", expr_show, S, { GALE_MAC } },
	{ "human", expr_human, S, { D } }, { "human", expr_human_unit, S, { D, S } },
	{ "human_duration", expr_human_duration, S, { D } },

	{ "prefix", mask, GALE_IP, { GALE_IP, U, U } },
	{ "cidr", expr_cidr, S, { GALE_IP, U, U } },
	{ "unmap", unmap, GALE_IP, { GALE_IP } },
	{ "is_ipv4", is_ipv4, B, { GALE_IP } },
	{ "is_ipv6", is_ipv6, B, { GALE_IP } },

	{ "length", length, U, { S } },
	{ "starts_with", starts_with, B, { S, S } },
	{ "ends_with", ends_with, B, { S, S } },
	{ "contains", contains, B, { S, S } },
	{ "byte", byte_at, U, { S, U } },
	{ "be16", be16_at, U, { S, U } },
	{ "be32", be32_at, U, { S, U } },
	{ 0 },
};
// clang-format on
