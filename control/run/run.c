// SPDX-License-Identifier: BSD-3-Clause
// Runs a topology as a program's main job: signals, the last message and the exit status.
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "control/run/run.h"
#include "control/run/service.h"

enum { EXIT_BAD_TOPOLOGY = 2 };

// After a failure or a second signal, closing gets this long, since a stalled pipe could hold it up
// for ever.
enum { CLOSE_SECONDS = 3 };

// A stop waits this long for the start, which may itself be waiting for a pipe.
enum { START_SECONDS = 10 };

static atomic_bool starting;
static _Atomic(gale_worker *) served;
static atomic_uint stop_signals;

static void give_up(const char *why)
{
	const char *parts[] = { "gale: ", why, "\n" };
	for (size_t i = 0; i < GALE_COUNT(parts); i++)
		if (write(STDERR_FILENO, parts[i], strlen(parts[i])) < 0)
			break;
	_exit(EXIT_FAILURE);
}

static const char interrupted[] = "stopped by a second signal, before all was written";

static void on_signal(int number)
{
	const int saved_errno = errno;
	gale_worker *worker = atomic_load(&served);
	if (number == SIGALRM) {
		if (atomic_load(&starting))
			give_up("stopped while it was still opening its inputs and outputs");
		if (worker && atomic_load(&worker->engine.halted))
			give_up(atomic_load(&worker->engine.failure) ?: interrupted);
	} else if (number == SIGHUP) {
		if (worker)
			gale_reload(worker);
	} else if (atomic_fetch_add(&stop_signals, 1) == 0) {
		if (worker)
			gale_stop(worker);
		else if (atomic_load(&starting))
			alarm(START_SECONDS);
	} else if (worker) {
		engine_halt(&worker->engine);
		alarm(CLOSE_SECONDS);
	} else {
		give_up(interrupted);
	}
	errno = saved_errno;
}

static const int caught[] = { SIGINT, SIGTERM, SIGHUP, SIGALRM };
static struct sigaction previous[GALE_COUNT(caught)];

gale_worker *run_start(gale_topology *topology)
{
	const struct sigaction action = { .sa_handler = on_signal, .sa_flags = SA_RESTART };
	for (size_t i = 0; i < GALE_COUNT(caught); i++)
		sigaction(caught[i], &action, &previous[i]);
	atomic_store(&starting, true);
	gale_worker *worker = worker_create(topology, NULL);
	if (worker)
		worker_launch(worker);
	atomic_store(&starting, false);
	alarm(0);
	return worker;
}

static void serve(gale_worker *worker)
{
	struct service service;
	atomic_store(&served, worker);
	service_ready(&service, &worker->engine);
	if (atomic_load(&stop_signals))
		gale_stop(worker);
	while (!worker_await_end(worker, service_poll(&service)))
		continue;
	service_end(&service);
	worker_join_lcores(worker);
	if (atomic_load(&worker->engine.unfinished)) {
		worker_fail(worker, "%s", interrupted); // unless it has failed already
		alarm(CLOSE_SECONDS);
	}
}

bool run_wait(gale_worker *worker)
{
	if (worker && !worker->waited)
		serve(worker);
	const bool succeeded = worker && gale_wait(worker);
	alarm(0);
	atomic_store(&served, NULL);
	return succeeded;
}

int run_finish(gale_topology *topology, gale_worker *worker)
{
	const char *error = gale_error(topology);
	const int status = !worker ? EXIT_BAD_TOPOLOGY : error ? EXIT_FAILURE : EXIT_SUCCESS;
	if (error)
		fprintf(stderr, "gale: %s\n", error);
	gale_worker_free(worker);
	gale_topology_free(topology);
	for (size_t i = 0; i < GALE_COUNT(caught); i++)
		sigaction(caught[i], &previous[i], NULL);
	atomic_store(&stop_signals, 0);
	return status;
}

int gale_run(gale_topology *topology)
{
	gale_worker *worker = run_start(topology);
	run_wait(worker);
	return run_finish(topology, worker);
}
