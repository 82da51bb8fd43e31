// SPDX-License-Identifier: BSD-3-Clause
// The field by which a row belongs to a DRPC request.
#pragma once

#include <gale/gale.h>

// For declare; false if it refused the topology.
static inline bool use_request_field(gale_node *node)
{
	if (!gale_use(node, NULL, "request"))
		return false;
	for (unsigned i = 0; i < gale_offered_inputs(node); i++) {
		const gale_field *field = gale_schema_find(gale_offered(node, i), "request");
		if (!field || (field->kind != GALE_U64 && field->kind != GALE_I64))
			return gale_refuse(node, NULL,
					   "each input needs the field request, as u64");
	}
	return true;
}
