// SPDX-License-Identifier: BSD-3-Clause
// Runs a topology as a program's main job: signals, the last message and the exit status.
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/uio.h>
#include <unistd.h>

#include "control/run/fatal.h"
#include "control/run/run.h"
#include "control/run/service.h"
#include "control/run/terminal.h"
#include "control/topology/value_files.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/log.h"

enum { EXIT_BAD_TOPOLOGY = 2 };

// After a failure or a second signal, closing gets this long, since a stalled pipe could hold it up
// for ever.
enum { CLOSE_SECONDS = 3 };

// A stop waits this long for the start, which may itself be waiting for a pipe.
enum { START_SECONDS = 10 };

// A terminal program may send SIGHUP just before it closes the terminal, so after that signal the
// terminal is watched for a while.
#define HANGUP_WATCH (5 * GALE_SECOND)
#define HANGUP_POLL (50 * GALE_MILLISECOND)

// timeout(1) signals both its child and that child's group, which is meant as one signal.
#define REPEAT_WINDOW (100 * GALE_MILLISECOND)

static atomic_bool starting;
static _Atomic(gale_worker *) served;
static atomic_int stop_signal; // the first that came, or 0
static _Atomic int64_t stop_signal_at;
static atomic_bool hangup_received, terminal_closed;

// The message is left out if standard error has no room for it.
static void give_up(const char *why)
{
	terminal_rescue();
	log_flush();
	struct iovec line[] = { { "gale: ", strlen("gale: ") },
				{ (char *)why, strlen(why) },
				{ "\n", 1 } };
	if (poll(&(struct pollfd){ STDERR_FILENO, POLLOUT }, 1, 0) > 0)
		TEMP_FAILURE_RETRY(writev(STDERR_FILENO, line, GALE_COUNT(line)));
	_exit(EXIT_FAILURE);
}

static void stop(gale_worker *worker)
{
	if (worker)
		gale_stop(worker);
	else if (atomic_load(&starting))
		alarm(START_SECONDS);
}

// A closed terminal sends several of these, so none counts as a second signal.
static void on_hangup(gale_worker *worker)
{
	if (terminal_is_gone()) {
		if (!atomic_exchange(&terminal_closed, true))
			stop(worker);
		return;
	}
	atomic_store(&hangup_received, true);
	if (worker) {
		gale_reload(worker);
		eventfd_write(worker->engine.changed_fd, 1);
	}
}

static const char interrupted[] = "stopped by a second signal, before all was written";

// Two threads may handle signals at once, so the time is stored before the number is.
static void on_stop_signal(gale_worker *worker, int number)
{
	const int64_t now = clock_read(CLOCK_MONOTONIC);
	int first = 0;
	if (!atomic_load(&stop_signal))
		atomic_store(&stop_signal_at, now);
	if (atomic_compare_exchange_strong(&stop_signal, &first, number)) {
		stop(worker);
	} else if (number == first && now - atomic_load(&stop_signal_at) < REPEAT_WINDOW) {
		return;
	} else if (worker) {
		engine_halt(&worker->engine);
		alarm(CLOSE_SECONDS);
	} else {
		give_up(interrupted);
	}
}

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
		on_hangup(worker);
	} else {
		on_stop_signal(worker, number);
	}
	errno = saved_errno;
}

static const int caught[] = { SIGINT, SIGTERM, SIGHUP, SIGALRM };
static struct sigaction previous[GALE_COUNT(caught)];
static FILE *previous_stderr;

gale_worker *run_start(gale_topology *topology)
{
	// The C library lets a program replace stderr. That way the messages of DPDK, of libraries
	// and of the user's own bolts cannot block either.
	log_start(NULL);
	previous_stderr = stderr;
	if (fileno(stderr) == STDERR_FILENO && fflush(stderr) == 0)
		stderr = log_stream() ?: stderr;
	fatal_signals_catch();
	terminal_note();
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

// Does what the handler of SIGHUP could not, and returns the gale_clock at which to call again.
static int64_t follow_hangup(gale_worker *worker, int64_t *watch_until)
{
	const int64_t now = gale_clock();
	if (atomic_exchange(&hangup_received, false)) {
		*watch_until = now + HANGUP_WATCH;
		GALE_AUTO_FREE char *edit =
			worker_ignored_edit(worker) ?: value_files_edit(worker->topology);
		if (edit)
			log_message("%s", edit);
	}
	if (now >= *watch_until)
		return NEVER;
	if (terminal_is_gone()) {
		*watch_until = now;
		gale_stop(worker);
	}
	return now + HANGUP_POLL;
}

static void serve(gale_worker *worker)
{
	struct service service;
	atomic_store(&served, worker);
	service_ready(&service, &worker->engine);
	if (atomic_load(&stop_signal) || atomic_load(&terminal_closed))
		gale_stop(worker);
	int64_t watch_until = 0, hangup_due, service_due;
	do {
		hangup_due = follow_hangup(worker, &watch_until);
		service_due = service_poll(&service);
	} while (!worker_await_end(worker, MIN(hangup_due, service_due)));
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
	atomic_store(&stop_signal, 0);
	atomic_store(&terminal_closed, false);
	fatal_signals_release();
	log_flush();
	stderr = previous_stderr;
	return status;
}

int gale_run(gale_topology *topology)
{
	gale_worker *worker = run_start(topology);
	run_wait(worker);
	return run_finish(topology, worker);
}
