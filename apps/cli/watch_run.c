// SPDX-License-Identifier: BSD-3-Clause
// Keeps the view of `gale watch` up to date, on a terminal or as text.
#include "apps/cli/watch_run.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

#include <gale/run.h>

#include "apps/cli/flows.h"
#include "control/observe/observer.h"
#include "control/run/run.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/thread.h"

enum { POLL_MS = 100, PRINTED_WIDTH = 120 };

#define PRINT_PERIOD (2 * GALE_SECOND)

// After taking new counts, the view rests this long, so that it takes no more than each second's
// when a capture is played fast. It also rests this many times as long as they took.
#define LEAST_REST (700 * GALE_MILLISECOND)
enum { REST_FACTOR = 25 };

struct watch_thread {
	struct watch_run *run;
	pthread_t id;
	pthread_mutex_t lock;
	pthread_cond_t ended;
};

static void read_input(struct watch_run *run)
{
	struct watch_input *input = &run->view.input;
	struct snapshot *snapshot = observer_snapshot(run->worker->observer, false);
	input->lost = snapshot->period[WHOLE_RUN].counts.packets.dropped;
	input->not_ip = snapshot->period[WHOLE_RUN].counts.packets.non_ip;
	input->missed = 0;
	SNAPSHOT_FOREACH(loss, SNAPSHOT_FIND(snapshot->components, FLOWS_SPOUT)->losses)
		input->missed += loss->counts[WHOLE_RUN];
	snapshot_free(snapshot);
	input->failure = atomic_load(&run->worker->engine.failure);
	if (run->ended)
		input->state = input->failure ? "failed" : "ended";
}

static void take_counts(struct watch_run *run, size_t rows)
{
	struct watch_view *view = &run->view;
	read_input(run);
	watch_traffic_read(run->traffic, &view->counts);
	watch_rank(&view->counts, &view->query, rows, &view->ranking);
}

static void draw(struct watch_view *view)
{
	struct sheet sheet = { 0 }, footer = { 0 };
	if (view->helping)
		watch_draw_help(&sheet);
	else
		watch_draw(view, &sheet, COLS, MAX(LINES - 1, 1));
	watch_draw_footer(view, &footer, COLS);
	screen_draw(&sheet, &view->corner, &footer);
	sheet_free(&sheet);
	sheet_free(&footer);
}

static bool is_stopping(const struct watch_run *run)
{
	return atomic_load(&run->worker->engine.stopping) || screen_is_ending();
}

// The view stays when a capture has ended, so that it can still be explored.
static void interact(struct watch_run *run)
{
	struct watch_view *view = &run->view;
	uint64_t seen = UINT64_MAX;
	int64_t rests_until = 0, drawn_at = 0;
	for (int key = ERR; !is_stopping(run); key = screen_key(POLL_MS)) {
		if (key != ERR && !watch_press(view, key))
			return;
		const int64_t now = gale_clock();
		const uint64_t version = 2 * watch_traffic_version(run->traffic) + run->ended;
		const bool takes =
			version != seen && !view->paused && (now >= rests_until || run->ended);
		if (takes) {
			const int64_t began = clock_read(CLOCK_THREAD_CPUTIME_ID);
			take_counts(run, WATCH_LISTED);
			const int64_t took = clock_read(CLOCK_THREAD_CPUTIME_ID) - began;
			rests_until = now + MAX(LEAST_REST, REST_FACTOR * took);
			seen = version;
		} else if (view->stale) {
			watch_rank(&view->counts, &view->query, WATCH_LISTED, &view->ranking);
		}
		view->stale = false;
		// Names, messages and loss can change while the counts do not.
		if (takes || key != ERR || now - drawn_at > GALE_SECOND * 3 / 2) {
			if (!takes && key == ERR && !view->paused)
				read_input(run);
			draw(view);
			drawn_at = now;
		}
	}
}

static void print_view(struct watch_run *run)
{
	struct sheet sheet = { 0 };
	take_counts(run, run->printed_rows);
	struct winsize window = { 0 };
	ioctl(STDOUT_FILENO, TIOCGWINSZ, &window);
	watch_draw(&run->view, &sheet, window.ws_col ?: PRINTED_WIDTH, 0);
	sheet_newline(&sheet);
	sheet_print(&sheet, stdout);
	sheet_free(&sheet);
	fflush(stdout);
}

static void print_often(struct watch_thread *thread)
{
	struct watch_run *run = thread->run;
	pthread_mutex_lock(&thread->lock);
	while (!run->ended && !ferror(stdout)) {
		const struct timespec due =
			gale_timespec(clock_read(CLOCK_MONOTONIC) + PRINT_PERIOD);
		if (pthread_cond_clockwait(&thread->ended, &thread->lock, CLOCK_MONOTONIC, &due) ==
		    ETIMEDOUT)
			print_view(run);
	}
	pthread_mutex_unlock(&thread->lock);
}

static void mask_screen_signals(int how)
{
	sigset_t signals;
	sigemptyset(&signals);
	sigaddset(&signals, SIGTSTP);
	sigaddset(&signals, SIGWINCH);
	pthread_sigmask(how, &signals, NULL);
}

static void *show(void *argument)
{
	struct watch_thread *thread = argument;
	struct watch_run *run = thread->run;
	mask_screen_signals(SIG_UNBLOCK);
	if (run->keyboard && !screen_open(run->keyboard))
		run->keyboard = NULL;
	if (run->keyboard) {
		interact(run);
		screen_close();
	} else if (run->prints_often) {
		print_often(thread);
	} else {
		return NULL;
	}
	if (!run->ended)
		gale_stop(run->worker);
	return NULL;
}

static void print_totals(struct watch_run *run)
{
	const struct watch_view *view = &run->view;
	if (run->keyboard)
		take_counts(run, 1);
	else
		print_view(run);
	printf("%" PRIu64 " packets, %" PRIu64 " bytes, %" PRIu64 " packets lost",
	       view->counts.all.total[WATCH_PACKETS], view->counts.all.total[WATCH_BYTES],
	       view->input.lost);
	if (view->input.missed)
		printf(", %" PRIu64 " records or datagrams missed", view->input.missed);
	putchar('\n');
}

static void watch_until_end(struct watch_run *run)
{
	struct watch_thread thread = { run, .lock = PTHREAD_MUTEX_INITIALIZER,
				       .ended = PTHREAD_COND_INITIALIZER };
	const int error =
		thread_start(&thread.id, "gale-watch", &run->worker->engine.io_cpus, show, &thread);
	if (error) {
		worker_fail(run->worker, "cannot start the view: %s", strerror(error));
		gale_stop(run->worker);
	}
	run_wait(run->worker);
	screen_catch_stops();
	pthread_mutex_lock(&thread.lock);
	run->ended = true;
	pthread_cond_signal(&thread.ended);
	pthread_mutex_unlock(&thread.lock);
	if (!error)
		pthread_join(thread.id, NULL);
	// A run that was aborted has no totals.
	if (atomic_load(&run->worker->engine.unfinished) == 0)
		print_totals(run);
}

int watch_run(struct watch_run *run, gale_topology *topology)
{
	// No thread but the view's may take these, and threads inherit their masks.
	if (run->keyboard)
		mask_screen_signals(SIG_BLOCK);
	run->worker = run_start(topology);
	if (run->worker && !run->worker->waited)
		watch_until_end(run);
	else
		run_wait(run->worker);
	mask_screen_signals(SIG_UNBLOCK);

	struct watch_view *view = &run->view;
	gale_expr_free(view->query.filter);
	free(view->complaint);
	free(view->ranking.groups);
	free(view->counts.flows);
	return run_finish(topology, run->worker);
}
