// SPDX-License-Identifier: BSD-3-Clause
// Kinds of field, and look-ups in a schema.
#include <gale/value.h>

static const struct {
	const char *name;
	size_t size;
} kinds[] = {
	[GALE_U8] = { "u8", sizeof(uint8_t) },          [GALE_U16] = { "u16", sizeof(uint16_t) },
	[GALE_U32] = { "u32", sizeof(uint32_t) },       [GALE_U64] = { "u64", sizeof(uint64_t) },
	[GALE_I32] = { "i32", sizeof(int32_t) },        [GALE_I64] = { "i64", sizeof(int64_t) },
	[GALE_DOUBLE] = { "double", sizeof(double) },   [GALE_BOOL] = { "bool", sizeof(bool) },
	[GALE_TIME] = { "time", sizeof(gale_time) },    [GALE_IP] = { "ip", sizeof(gale_ip) },
	[GALE_MAC] = { "mac", sizeof(gale_mac) },       [GALE_TEXT] = { "text", sizeof(gale_text) },
	[GALE_BYTES] = { "bytes", sizeof(gale_bytes) },
};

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
	return field->role >= GALE_MARK_LATE;
}
