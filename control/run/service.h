// SPDX-License-Identifier: BSD-3-Clause
// Tells systemd how a worker is doing (sd_notify). Outside a service it does nothing.
#pragma once

#include "dataplane/runtime/engine.h"

struct service {
	const struct engine *engine;
	int64_t period; // between feedings of the watchdog; 0 if there is none
	int64_t due;
	uint64_t *rounds; // of each lcore, when the watchdog was last fed
	bool stopping;
};

// Once the lcores run.
void service_ready(struct service *service, const struct engine *engine);

// Feeds the watchdog if that is due and every lcore has turned since it was last fed. Returns the
// gale_clock at which to call again.
int64_t service_tend(struct service *service);

void service_end(struct service *service);
