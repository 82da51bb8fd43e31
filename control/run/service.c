// SPDX-License-Identifier: BSD-3-Clause
// Readiness and the watchdog of a systemd service.
#include "control/run/service.h"

#include <stdlib.h>

#include <systemd/sd-daemon.h>

#include <gale/memory.h>

#include "dataplane/base/clock.h"

// systemd asks for two keep-alives in each watchdog timeout. With four, a missed one does no harm.
enum { KEEP_ALIVES = 4 };

void service_ready(struct service *service, const struct engine *engine)
{
	*service = (struct service){
		.engine = engine,
		.rounds = gale_alloc(engine->lcore_count, sizeof(*service->rounds)),
	};
	uint64_t timeout_us;
	if (sd_watchdog_enabled(false, &timeout_us) > 0)
		service->period = (int64_t)timeout_us * GALE_MICROSECOND / KEEP_ALIVES;
	sd_notifyf(false, "READY=1\nSTATUS=Running %s", engine->graph->name);
}

static bool lcores_progressed(struct service *service)
{
	const struct engine *engine = service->engine;
	for (unsigned i = 0; i < engine->lcore_count; i++)
		if (gale_counter_get(&engine->lcores[i].stats.rounds) == service->rounds[i])
			return false;
	for (unsigned i = 0; i < engine->lcore_count; i++)
		service->rounds[i] = gale_counter_get(&engine->lcores[i].stats.rounds);
	return true;
}

int64_t service_poll(struct service *service)
{
	if (!service->stopping && atomic_load(&service->engine->stopping)) {
		service->stopping = true;
		sd_notify(false, "STOPPING=1\nSTATUS=Draining");
	}
	if (service->period == 0)
		return NEVER;
	int64_t now = gale_clock();
	if (now >= service->due) {
		if (lcores_progressed(service))
			sd_notify(false, "WATCHDOG=1");
		service->due = now + service->period;
	}
	return service->due;
}

void service_end(struct service *service)
{
	free(service->rounds);
}
