// SPDX-License-Identifier: BSD-3-Clause
// Checks the input's fields, and finds them in its rows.
#include "input.h"

#define INPUT_FIELD(name, type) GALE_FIELD(struct connections_input_types, name),
#define INPUT_NAME(name, type) #name,
#define INPUT_LOCATE(name, type) .name = gale_schema_find(schema, #name)->offset,

static const gale_field fields[] = { INPUT_FIELDS(INPUT_FIELD) };
static const char *const names[] = { INPUT_FIELDS(INPUT_NAME) };

const gale_list input_key = { names, NULL, 5 };

bool input_declare(gale_node *node)
{
	for (const gale_field *field = fields; field < fields + GALE_COUNT(fields); field++) {
		const gale_field *offered = gale_schema_find(gale_offered(node, 0), field->name);
		if (!offered || offered->kind != field->kind)
			return gale_refuse(
				node, NULL,
				"it takes the rows of a packets spout, but its input has "
				"no %s field \"%s\"",
				gale_kind_name(field->kind), field->name);
		if (field->kind != GALE_BYTES)
			gale_use(node, NULL, field->name);
	}
	return gale_declare_symmetric_key(node, NULL, input_key);
}

struct connections_input input_locate(const gale_schema *schema)
{
	return (struct connections_input){ INPUT_FIELDS(INPUT_LOCATE).row_size = schema->size };
}
