// SPDX-License-Identifier: BSD-3-Clause
// Tells systemd how a worker is doing (sd_notify). Outside a service it does nothing.
#pragma once

#include "dataplane/runtime/engine.h"

struct service {
	const struct engine *engine;
	int64_t period; // between keep-alives; 0 if there is no watchdog
	int64_t due;
	uint64_t *rounds; // of each lcore, at the last keep-alive
	bool stopping;
};

// Once the lcores run.
void service_ready(struct service *service, const struct engine *engine);

// Sends a keep-alive if one is due and every lcore has completed a round since the last. Returns
// the gale_clock at which to call again.
int64_t service_poll(struct service *service);

void service_end(struct service *service);
