// SPDX-License-Identifier: BSD-3-Clause
// Finds why a field that a user had reason to expect is not on offer.
#include "dataplane/graph/missing.h"

#include "dataplane/graph/node.h"

static const char *explain_unshared(gale_node *node, const char *name)
{
	const struct subscription *owner = NULL;
	const gale_field *owned = NULL;
	for (unsigned i = 0; i < node->component.input_count && !owned; i++) {
		owner = node->component.inputs[i];
		owned = gale_schema_find(owner->sent, name);
	}
	for (unsigned i = 0; owned && i < node->component.input_count; i++) {
		const struct subscription *other = node->component.inputs[i];
		const gale_field *field = gale_schema_find(other->sent, name);
		if (!field)
			return gale_node_sprintf(
				node,
				"its inputs share no field \"%s\": %s has it, but %s does not",
				name, owner->source->name, other->source->name);
		if (field->kind != owned->kind)
			return gale_node_sprintf(node,
						 "\"%s\" is %s in %s, but %s in %s; give both one "
						 "kind with a project",
						 name, gale_kind_name(owned->kind),
						 owner->source->name, gale_kind_name(field->kind),
						 other->source->name);
	}
	return NULL;
}

const char *node_explain_missing(gale_node *node, const char *option, const char *name)
{
	const char *unshared = explain_unshared(node, name);
	if (unshared || !option || strcmp(option, gale_node_sprintf(node, "compute.%s", name)) == 0)
		return unshared;
	const gale_node *written = node;
	while (written->owner)
		written = written->owner;
	const struct raw_options *given = &written->raw_options;
	for (const struct raw_option *raw = given->items; raw < given->items + given->count; raw++)
		if (strcmp(raw->option, "compute") == 0 && raw->key && strcmp(raw->key, name) == 0)
			return gale_node_sprintf(
				node,
				"\"%s\" is computed by this same component, which reads only its "
				"input; repeat its expression, or use it in a later component",
				name);
	return NULL;
}
