// SPDX-License-Identifier: BSD-3-Clause
// Choosing the fields that a sink writes.
#include <gale/columns.h>
#include <gale/gale.h>
#include <gale/value.h>

bool gale_use_columns(gale_node *node, const char *option, gale_list names)
{
	if (!names.count)
		gale_use_all(node);
	return gale_use_only_columns(node, option, names);
}

bool gale_use_only_columns(gale_node *node, const char *option, gale_list names)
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

// Before the layout is fixed, no field is `unused` yet, and `hidden` tells which will be.
static gale_schema columns_in(const gale_schema *input, gale_list names, bool laid_out)
{
	gale_field *fields = gale_alloc(input->count + 1, sizeof *fields);
	gale_schema columns = { .fields = fields, .size = input->size };
	for (size_t i = 0; i < names.count; i++)
		fields[columns.count++] = *gale_schema_find(input, names.items[i]);
	for (uint32_t i = 0; i < input->count; i++) {
		const gale_field *field = &input->fields[i];
		const bool mark = gale_field_is_mark(field);
		if ((laid_out ? !field->unused : mark || !field->hidden) &&
		    (mark || !names.count) && !gale_schema_find(&columns, field->name))
			fields[columns.count++] = *field;
	}
	return columns;
}

gale_schema gale_columns(const gale_task *task, gale_list names)
{
	return columns_in(gale_input(task), names, true);
}

gale_schema gale_offered_columns(const gale_node *node, gale_list names)
{
	return columns_in(gale_offered(node, 0), names, false);
}

void gale_format_marks(gale_buffer *out, const gale_schema *columns, const void *row)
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
