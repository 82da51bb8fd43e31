// SPDX-License-Identifier: BSD-3-Clause
// Runs a topology as a program's main job: signals, the last message and the exit status.
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "control/worker/worker.h"

enum { EXIT_BAD_TOPOLOGY = 2 };

// After a failure or a second signal, closing may take this long; a stalled pipe would take for
// ever.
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

void worker_catch_signals(void)
{
	static const int numbers[] = { SIGINT, SIGTERM, SIGHUP, SIGALRM };
	const struct sigaction action = { .sa_handler = on_signal, .sa_flags = SA_RESTART };
	for (size_t i = 0; i < GALE_COUNT(numbers); i++)
		sigaction(numbers[i], &action, NULL);
}

bool worker_serve(gale_worker *worker)
{
	atomic_store(&served, worker);
	service_ready(&worker->service, &worker->engine);
	if (atomic_load(&stop_signals))
		gale_stop(worker);
	worker_halt_when_done(worker);
	if (atomic_load(&worker->engine.unfinished)) {
		worker_fail(worker, "%s", interrupted); // unless it has failed already
		alarm(CLOSE_SECONDS);
	}
	const bool succeeded = gale_wait(worker);
	alarm(0);
	atomic_store(&served, NULL);
	atomic_store(&stop_signals, 0);
	return succeeded;
}

static bool serve_with(gale_worker *worker, const struct run_hooks *hooks)
{
	if (hooks)
		hooks->started(worker, hooks->argument);
	const bool succeeded = worker_serve(worker);
	if (hooks)
		hooks->ended(worker, hooks->argument);
	return succeeded;
}

int gale_run(gale_topology *topology)
{
	return worker_run(topology, NULL);
}

int worker_run(gale_topology *topology, const struct run_hooks *hooks)
{
	worker_catch_signals();
	atomic_store(&starting, true);
	gale_worker *worker = worker_create(topology, NULL);
	const bool launched = worker && worker_launch(worker);
	atomic_store(&starting, false);
	alarm(0);
	int status = EXIT_BAD_TOPOLOGY;
	if (worker)
		status = launched && serve_with(worker, hooks) ? EXIT_SUCCESS : EXIT_FAILURE;
	if (status != EXIT_SUCCESS)
		fprintf(stderr, "gale: %s\n", gale_error(topology));
	gale_worker_free(worker);
	gale_topology_free(topology);
	return status;
}
