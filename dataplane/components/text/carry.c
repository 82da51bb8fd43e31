// SPDX-License-Identifier: BSD-3-Clause
// Finds the text field and the kept fields.
#include "carry.h"

bool carry_declare(gale_node *node, const struct carry_options *options, unsigned stream,
		   bool timed)
{
	const gale_field *text = gale_use(node, "field", options->field);
	if (!text)
		return false;
	if (!gale_kind_is_view(text->kind))
		return gale_refuse(node, "field", "\"%s\" is %s; expected text or bytes",
				   text->name, gale_kind_name(text->kind));
	for (size_t i = 0; i < options->keep.count; i++) {
		const gale_field *offered = gale_use(node, "keep", options->keep.items[i]);
		if (!offered)
			return false;
		gale_field kept = *offered;
		kept.event_time &= timed;
		if (!timed && (!kept.role || kept.role == GALE_ROLE_BEHIND))
			kept.role = GALE_ROLE_DATA;
		kept.hidden = false;
		if (!gale_declare_field(node, stream, kept))
			return false;
	}
	return true;
}

void carry_prepare(struct text_carry *carry, gale_task *task, const struct carry_options *options)
{
	const gale_schema *input = gale_input(task), *output = gale_output(task, 0);
	carry->text_offset = gale_schema_find(input, options->field)->offset;
	carry->row_size = input->size;
	for (size_t i = 0; i < options->keep.count; i++) {
		const gale_field *from = gale_schema_find(input, options->keep.items[i]);
		// A field with a role gives way to a parsed one of its name.
		const gale_field *to = from->role ? gale_schema_role(output, from->role) : NULL;
		to = to ?: gale_schema_find(output, from->name);
		if (to->unused)
			continue;
		carry->kept[carry->count].from = from->offset;
		carry->kept[carry->count].to = to->offset;
		carry->kept[carry->count++].size = (uint32_t)gale_kind_size(to->kind);
	}
}
