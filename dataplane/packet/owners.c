// SPDX-License-Identifier: BSD-3-Clause
// Divides two-way flows among tasks, as the symmetric grouping does.
#include <gale/packet.h>

#include "dataplane/runtime/stream.h"

static const gale_schema key_schema = GALE_FIELDS(gale_flow_key, src, dst, sport, dport, proto);

void gale_flow_owners(const gale_flow_key *keys, unsigned count, unsigned tasks, uint16_t *owners)
{
	grouping_symmetric_targets(&key_schema, keys, count, tasks, owners);
}
