// SPDX-License-Identifier: BSD-3-Clause
// What split and parse have in common: they read one text field, and can copy other input fields
// to each row that they emit.
#pragma once

#include <gale/gale.h>

struct carry_options {
	const char *field;
	gale_list keep;
};

// For an options struct whose member `carry` is the above.
#define CARRY_OPTIONS(type)                                                                        \
	{ .name = "field",                                                                         \
	  .kind = GALE_OPTION_TEXT,                                                                \
	  .offset = offsetof(type, carry.field),                                                   \
	  .help = "the text field to read",                                                        \
	  .fallback = "text" },                                                                    \
	{                                                                                          \
		.name = "keep", .kind = GALE_OPTION_LIST, .offset = offsetof(type, carry.keep),    \
		.help = "input fields to copy to each row"                                         \
	}

struct text_carry {
	uint32_t text_offset, row_size; // in the input
	uint32_t count;
	struct {
		uint32_t from, to, size;
	} kept[GALE_MAX_FIELDS];
};

// Adds the kept fields to a stream. A kept field is still the event time only if `timed` is set.
bool carry_declare(gale_node *node, const struct carry_options *options, unsigned stream,
		   bool timed);
void carry_prepare(struct text_carry *carry, gale_task *task, const struct carry_options *options);

static inline const char *carry_row(const struct text_carry *carry, const void *rows,
				    unsigned index)
{
	return (const char *)rows + (size_t)index * carry->row_size;
}

static inline gale_text carry_text(const struct text_carry *carry, const char *row)
{
	return *(const gale_text *)(row + carry->text_offset);
}

static inline void carry_copy(const struct text_carry *carry, const char *from, char *to)
{
	for (uint32_t i = 0; i < carry->count; i++)
		memcpy(to + carry->kept[i].to, from + carry->kept[i].from, carry->kept[i].size);
}
