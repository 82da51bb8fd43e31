// SPDX-License-Identifier: BSD-3-Clause
// Choosing the fields that a sink writes.
#include <gale/value.h>

#include "columns.h"

bool columns_use(gale_node *node, const char *option, gale_list names)
{
	if (!names.count)
		gale_use_all(node);
	return columns_use_only(node, option, names);
}

bool columns_use_only(gale_node *node, const char *option, gale_list names)
{
	for (size_t i = 0; i < names.count; i++) {
		if (!gale_use(node, option, names.items[i]))
			return false;
		for (size_t earlier = 0; earlier < i; earlier++)
			if (strcmp(names.items[earlier], names.items[i]) == 0)
				return gale_refuse(node, option, "\"%s\" is named twice",
						   names.items[i]);
	}
	const gale_schema *offered = gale_offered(node, 0);
	for (uint32_t i = 0; i < offered->count; i++)
		if (gale_field_is_mark(&offered->fields[i]))
			gale_use(node, option, offered->fields[i].name);
	return true;
}

gale_schema columns_of(const gale_task *task, gale_list names)
{
	const gale_schema *input = gale_input(task);
	gale_field *fields = gale_alloc(input->count + 1, sizeof *fields);
	gale_schema columns = { .fields = fields, .size = input->size };
	for (size_t i = 0; i < names.count; i++)
		fields[columns.count++] = *gale_schema_find(input, names.items[i]);
	for (uint32_t i = 0; i < input->count; i++) {
		const gale_field *field = &input->fields[i];
		if (!field->unused && (!names.count || gale_field_is_mark(field)) &&
		    !gale_schema_find(&columns, field->name))
			fields[columns.count++] = *field;
	}
	return columns;
}

void format_marks(gale_buffer *out, const gale_schema *columns, const void *row)
{
	size_t start = out->size;
	for (uint32_t i = 0; i < columns->count; i++) {
		const gale_field *field = &columns->fields[i];
		if (!gale_field_is_mark(field) || !*(const bool *)gale_field_in(row, field))
			continue;
		if (out->size > start)
			gale_buffer_add_char(out, ' ');
		gale_buffer_add_string(out, field->name);
	}
}
