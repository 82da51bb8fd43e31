// SPDX-License-Identifier: BSD-3-Clause
// Kinds of field, and look-ups in a schema.
#include <gale/value.h>

static const struct {
	const char *name;
	size_t size;
	const char *expects;
} kinds[] = {
	[GALE_U8] = { "u8", sizeof(uint8_t), "an integer from 0 to 255" },
	[GALE_U16] = { "u16", sizeof(uint16_t), "an integer from 0 to 65535" },
	[GALE_U32] = { "u32", sizeof(uint32_t), "an integer from 0 to 4294967295" },
	[GALE_U64] = { "u64", sizeof(uint64_t), "an integer from 0 to 2^64 - 1" },
	[GALE_I32] = { "i32", sizeof(int32_t), "an integer from -2147483648 to 2147483647" },
	[GALE_I64] = { "i64", sizeof(int64_t), "an integer from -2^63 to 2^63 - 1" },
	[GALE_DOUBLE] = { "double", sizeof(double), "a number" },
	[GALE_BOOL] = { "bool", sizeof(bool), "true or false" },
	[GALE_TIME] = { "time", sizeof(gale_time),
			"a time such as 2024-05-01T12:00:00Z, or seconds since 1970" },
	[GALE_IP] = { "ip", sizeof(gale_ip), "an IPv4 or IPv6 address" },
	[GALE_MAC] = { "mac", sizeof(gale_mac), "a MAC address such as 02:00:5e:10:00:01" },
	[GALE_TEXT] = { "text", sizeof(gale_text), "text" },
	[GALE_BYTES] = { "bytes", sizeof(gale_bytes), "bytes" },
};

const char *gale_kind_expects(gale_kind kind)
{
	return kinds[kind].expects;
}

size_t gale_kind_size(gale_kind kind)
{
	return kind < GALE_COUNT(kinds) ? kinds[kind].size : 0;
}

const char *gale_kind_name(gale_kind kind)
{
	return kind < GALE_COUNT(kinds) ? kinds[kind].name : NULL;
}

const gale_field *gale_schema_find(const gale_schema *schema, const char *name)
{
	for (uint32_t i = 0; i < schema->count; i++)
		if (strcmp(schema->fields[i].name, name) == 0)
			return &schema->fields[i];
	return NULL;
}

const gale_field *gale_schema_event_time(const gale_schema *schema)
{
	for (uint32_t i = 0; i < schema->count; i++)
		if (schema->fields[i].event_time)
			return &schema->fields[i];
	return NULL;
}

const gale_field *gale_schema_role(const gale_schema *schema, gale_role role)
{
	for (uint32_t i = 0; i < schema->count; i++)
		if (schema->fields[i].role == role)
			return &schema->fields[i];
	return NULL;
}

bool gale_field_is_mark(const gale_field *field)
{
	return field->kind == GALE_BOOL && field->role >= GALE_MARK_LATE &&
	       field->role < GALE_ROLE_COUNT;
}
