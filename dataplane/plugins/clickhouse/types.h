// SPDX-License-Identifier: BSD-3-Clause
// ClickHouse's types: which one a new column gets, and how a field is written to one that exists.
#pragma once

#include <gale/schema.h>

// `modern` is ClickHouse 22.2 or later, which has tokens for inserts and all the newer types.
const char *type_for_field(const gale_field *field, bool modern);

// How a field's value becomes that of a column.
struct conversion {
	enum {
		CONVERT_COPY, // the bytes are the same
		CONVERT_INTEGER, // to `size` bytes, if the value has the column's sign
		CONVERT_FLOAT, // to `size` bytes
		CONVERT_TICKS, // a time to units of `tick` ns
		CONVERT_SECONDS, // a time to DateTime, if it is from 1970 to 2106
		CONVERT_IPV6, // an IPv4 address is mapped
		CONVERT_IPV4, // if it is one
		CONVERT_MAC_NUMBER,
		CONVERT_STRING, // text or bytes
		CONVERT_FIXED_STRING, // to `size` bytes, if it is no longer
		CONVERT_SHOWN, // any other value, as text
		CONVERT_DROP_MARK, // there is no column for this mark
	} method;
	gale_kind kind;
	uint32_t field_size, size;
	bool nullable, is_signed;
	int64_t tick;
};

// False if a column of this type cannot take a field of this kind.
bool type_conversion(const char *type, gale_kind kind, struct conversion *conversion);
