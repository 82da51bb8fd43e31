// SPDX-License-Identifier: BSD-3-Clause
// The open ports of a bolt that sends, which its tasks and its monitor thread share.
#pragma once

#include <gale/io.h>

#include "dataplane/port/uses.h"

enum tx_count {
	TX_TOO_LONG,
	TX_TOO_SHORT,
	TX_CUT,
	TX_LINK_TYPE,
	TX_LINK_DOWN,
	TX_QUEUE_FULL,
	TX_REFUSED,
	TX_CAUSES, // those before it are the causes of a frame's not being sent
	TX_TAKEN = TX_CAUSES, // by the driver, which includes those that it then refused
	TX_BYTES,
	TX_ZERO_COPY,
	TX_COUNTS,
};

// One task's way to one port. The task writes it, and the monitor reads the counts.
struct tx_lane {
	_Alignas(64) gale_counter counts[TX_COUNTS];
	bool pending; // as the queue was, when this task last had it
	int64_t waiting_since; // the task has been unable to go on, or 0
};

// The monitor's record of one port.
struct tx_report {
	struct port *opened; // if this bolt opened it, and so samples and closes it
	uint64_t sent;
	unsigned warned; // a bit for each cause
};

struct gale_tx {
	gale_tx_list *list;
	gale_task *task;
	gale_tx_settings settings;
	struct tx_lane *lanes; // by task, and then by port
	struct tx_report reports[MAX_PORTS];
	gale_io *monitor; // NULL once sending has been stopped
};

static inline struct tx_lane *tx_lane(const gale_tx *tx, unsigned task, unsigned port)
{
	return &tx->lanes[task * tx->list->ports.count + port];
}
