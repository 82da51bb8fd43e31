// SPDX-License-Identifier: BSD-3-Clause
// Takes a worker and its observer through their life together: start, wait and free.
#include "control/observe/observer.h"
#include "control/pinning/live_tuner.h"
#include "control/run/fatal.h"
#include "control/run/run.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/log.h"

bool worker_launch(gale_worker *worker)
{
	log_start(&worker->engine.io_cpus);
	fatal_signals_watch(&worker->engine);
	worker->observer = observer_new(worker);
	if (worker->observer)
		live_tuner_attach(worker->observer, worker->topology->settings.auto_pin);
	if (worker->observer && worker_open(worker) && observer_start(worker->observer) &&
	    worker_start_lcores(worker))
		return true;
	return gale_wait(worker);
}

gale_worker *gale_start(gale_topology *topology)
{
	gale_worker *worker = worker_create(topology, NULL);
	if (!worker || worker_launch(worker))
		return worker;
	gale_worker_free(worker);
	return NULL;
}

bool gale_wait(gale_worker *worker)
{
	if (!worker->waited) {
		worker->waited = true;
		while (!worker_await_end(worker, NEVER))
			continue;
		worker_join_lcores(worker);
		worker_close(worker);
		observer_stop(worker->observer);
		log_flush();
	}
	const char *failure = atomic_load(&worker->engine.failure);
	return !failure || topology_refuse(worker->topology, NULL, "%s", failure);
}

void gale_worker_free(gale_worker *worker)
{
	if (!worker)
		return;
	if (!worker->waited)
		engine_halt(&worker->engine);
	gale_wait(worker);
	worker->topology->abandoned = worker->abandoned;
	if (worker->abandoned)
		return;
	fatal_signals_watch(NULL);
	observer_free(worker->observer);
	worker_destroy(worker);
}
