// SPDX-License-Identifier: BSD-3-Clause
// Reads the names of types as the server lists them, and decides which can take which kind.
#include "types.h"

#include <stdlib.h>

#include <gale/value.h>

enum { NANOSECOND_DIGITS = 9 };

const char *type_for_field(const gale_field *field, bool modern)
{
	static const char *const types[] = {
		[GALE_U8] = "UInt8",       [GALE_U16] = "UInt16", [GALE_U32] = "UInt32",
		[GALE_U64] = "UInt64",     [GALE_I32] = "Int32",  [GALE_I64] = "Int64",
		[GALE_DOUBLE] = "Float64", [GALE_MAC] = "String", [GALE_TEXT] = "String",
		[GALE_BYTES] = "String",
	};
	switch (field->kind) {
	case GALE_BOOL:
		return modern ? "Bool" : "UInt8";
	case GALE_IP:
		return modern ? "IPv6" : "String";
	case GALE_TIME:
		if (modern)
			return "DateTime64(9, 'UTC')";
		return field->period && field->period % GALE_SECOND == 0 ? "DateTime('UTC')"
									 : "Int64";
	default:
		return types[field->kind];
	}
}

static bool take(const char **at, const char *prefix)
{
	const bool found = strncmp(*at, prefix, strlen(prefix)) == 0;
	*at += found ? strlen(prefix) : 0;
	return found;
}

// These wrappers leave RowBinary as it is, but for Nullable, which adds a byte.
static const char *unwrap(const char *type, bool *nullable)
{
	for (;;) {
		if (take(&type, "Nullable("))
			*nullable = true;
		else if (take(&type, "SimpleAggregateFunction(") && strstr(type, ", "))
			type = strstr(type, ", ") + strlen(", ");
		else if (!take(&type, "LowCardinality("))
			return type;
	}
}

static bool is(const char *type, const char *name)
{
	return take(&type, name) && (*type == '\0' || *type == '(' || *type == ')');
}

static uint32_t number_in(const char *type)
{
	return (uint32_t)strtoul(type, NULL, 10);
}

static bool to_integer(struct conversion *to)
{
	const bool is_unsigned_32 = to->size == sizeof(uint32_t) && !to->is_signed;
	const bool is_64 = to->size == sizeof(uint64_t);
	switch (to->kind) {
	case GALE_IP:
		to->method = CONVERT_IPV4;
		return is_unsigned_32;
	case GALE_MAC:
		to->method = CONVERT_MAC_NUMBER;
		return is_64;
	case GALE_TIME:
		to->method = CONVERT_INTEGER;
		return is_64;
	default:
		to->method = to->size == to->field_size &&
					     to->is_signed != gale_kind_is_unsigned(to->kind)
				     ? CONVERT_COPY
				     : CONVERT_INTEGER;
		return (gale_kind_is_integer(to->kind) || to->kind == GALE_BOOL) &&
		       to->size >= to->field_size && to->size <= sizeof(uint64_t);
	}
}

static bool to_fixed_string(struct conversion *to)
{
	to->method = gale_kind_is_view(to->kind) ? CONVERT_FIXED_STRING
		     : to->kind == GALE_IP       ? CONVERT_IPV6
						 : CONVERT_COPY;
	return gale_kind_is_view(to->kind) ||
	       ((to->kind == GALE_IP || to->kind == GALE_MAC) && to->size == to->field_size);
}

bool type_conversion(const char *type, gale_kind kind, struct conversion *to)
{
	*to = (struct conversion){ .kind = kind, .field_size = gale_kind_size(kind) };
	type = unwrap(type, &to->nullable);
	if (is(type, "String")) {
		to->method = gale_kind_is_view(kind) ? CONVERT_STRING : CONVERT_SHOWN;
		return true;
	}
	if (is(type, "Bool"))
		return kind == GALE_BOOL;
	if (is(type, "IPv4") || is(type, "IPv6")) {
		to->method = is(type, "IPv4") ? CONVERT_IPV4 : CONVERT_IPV6;
		return kind == GALE_IP;
	}
	if (is(type, "DateTime")) {
		to->method = CONVERT_SECONDS;
		return kind == GALE_TIME;
	}
	if (take(&type, "DateTime64(")) {
		to->method = CONVERT_TICKS;
		to->tick = 1;
		for (uint32_t digits = number_in(type); digits < NANOSECOND_DIGITS; digits++)
			to->tick *= 10;
		return kind == GALE_TIME;
	}
	if (take(&type, "FixedString(")) {
		to->size = number_in(type);
		return to_fixed_string(to);
	}
	if (take(&type, "Float")) {
		to->method = CONVERT_FLOAT;
		to->size = number_in(type) / 8;
		return gale_kind_is_number(kind) &&
		       (to->size == sizeof(double) || kind == GALE_DOUBLE);
	}
	to->is_signed = !take(&type, "U");
	if (!take(&type, "Int"))
		return false;
	to->size = number_in(type) / 8;
	return to_integer(to);
}
