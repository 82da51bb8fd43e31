// SPDX-License-Identifier: BSD-3-Clause
// What the collector has in a checkpoint: sessions with their templates, rates and waiting sets,
// running totals, and a capture's incomplete datagrams.
#pragma once

#include "reassembly.h"

struct collector_store {
	struct flow_decoder *decoder;
	struct udp_reassembly *reassembly;

	// Where saving goes on.
	unsigned stage, index;
	gale_table_cursor cursor;
	const struct export_session *session;
	const struct waiting_set *set;
};

void store_keep(struct collector_store *store, gale_task *task);
