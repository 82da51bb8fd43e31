// SPDX-License-Identifier: BSD-3-Clause
// What `gale flows` and `gale connections` print beside their results: a progress bar, and a
// summary.
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

#include <gale/value.h>

#include "apps/cli/flows.h"
#include "control/observe/observer.h"
#include "control/run/run.h"
#include "dataplane/base/clock.h"
#include "dataplane/components/output/grid.h"
#include "dataplane/io/sink/status.h"

#define FIRST_DRAW_DELAY (500 * GALE_MILLISECOND)
#define REDRAW_PERIOD (100 * GALE_MILLISECOND)
enum { BAR_COLUMNS = 24 };

struct flows_progress {
	gale_worker *worker;
	sem_t ended;
};

static uint64_t spout_counter(const struct snapshot *snapshot, const char *name)
{
	const struct snapshot_component *spout = SNAPSHOT_FIND(snapshot->components, FLOWS_SPOUT);
	const struct snapshot_counter *counter = SNAPSHOT_FIND(spout->counters, name);
	return counter ? counter->value : 0;
}

static double seconds_running(const gale_worker *worker)
{
	return (double)(gale_clock() - worker->engine.started_at) / GALE_SECOND;
}

static void draw(gale_worker *worker, gale_buffer *line)
{
	struct snapshot *snapshot = observer_snapshot(worker->observer, false);
	const double seconds = seconds_running(worker);
	const double packets = snapshot->period[WHOLE_RUN].counts.packets.received +
			       spout_counter(snapshot, "packets");
	const double size = spout_counter(snapshot, "progress.total");
	const double share = size ? MIN(spout_counter(snapshot, "progress.done") / size, 1) : 0;
	snapshot_free(snapshot);
	if (share > 0) {
		gale_buffer_printf(line, "%3d%% [", (int)(100 * share));
		for (unsigned column = 0; column < BAR_COLUMNS; column++)
			gale_buffer_add_char(line, column + 1 <= share * BAR_COLUMNS ? '#' : '.');
		gale_buffer_printf(line, "] %.0f s left, ", seconds * (1 - share) / share);
	}
	gale_buffer_printf(line, "%s at %s", gale_human(packets, "packets").text,
			   gale_human(packets / seconds, "p/s").text);
	struct winsize window;
	if (ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col)
		line->size = MIN(line->size, window.ws_col - 1U);
}

static void *show_progress(void *argument)
{
	struct flows_progress *progress = argument;
	gale_buffer line = { 0 };
	for (int64_t pause = FIRST_DRAW_DELAY;; pause = REDRAW_PERIOD) {
		const int64_t ns = clock_read(CLOCK_MONOTONIC) + pause;
		if (sem_clockwait(&progress->ended, CLOCK_MONOTONIC,
				  &(struct timespec){ ns / GALE_SECOND, ns % GALE_SECOND }) == 0)
			break;
		line.size = 0;
		draw(progress->worker, &line);
		// A job in the background must not draw over the shell's prompt.
		pid_t foreground = tcgetpgrp(STDERR_FILENO);
		if (foreground < 0 || foreground == getpgrp())
			output_show_status(gale_buffer_string(&line));
	}
	output_show_status(NULL);
	gale_buffer_free(&line);
	return NULL;
}

static void add_count(gale_buffer *line, uint64_t count, const char *noun)
{
	grid_add_count(line, count);
	gale_buffer_printf(line, " %s", noun);
}

static void summarise(gale_worker *worker, const char *rows_from, const char *noun)
{
	struct snapshot *snapshot = observer_snapshot(worker->observer, false);
	const struct snapshot_packets *packets = &snapshot->period[WHOLE_RUN].counts.packets;
	const uint64_t rows =
		SNAPSHOT_FIND(snapshot->components, rows_from)->period[WHOLE_RUN].counts.emitted;
	gale_buffer line = { 0 };
	add_count(&line, rows, noun);
	gale_buffer_add_string(&line, rows == 1 ? ", " : "s, ");
	// The collector has a counter of its own for the packets that its records stand for.
	const uint64_t counted = packets->counted + spout_counter(snapshot, "packets");
	add_count(&line, counted, counted == 1 ? "packet" : "packets");
	gale_buffer_printf(&line, ", %s in %s",
			   gale_human(spout_counter(snapshot, "bytes"), "B").text,
			   gale_human_duration(seconds_running(worker) * GALE_SECOND).text);

	static const char *const reasons[] = {
		"filtered", "duplicates", "later fragments of tunnels",
		"not IP",   "malformed",  "dropped before Gale (the rows of those times are lossy)"
	};
	const uint64_t duplicates = spout_counter(snapshot, "packets.duplicates"),
		       fragments = spout_counter(snapshot, "packets.tunnel_fragments");
	const uint64_t left_out[] = { packets->filtered - duplicates - fragments,
				      duplicates,
				      fragments,
				      packets->non_ip,
				      packets->malformed,
				      packets->dropped };
	for (size_t i = 0, shown = 0; i < GALE_COUNT(left_out); i++) {
		if (left_out[i] == 0)
			continue;
		gale_buffer_add_string(&line, shown++ ? ", " : "; left out: ");
		add_count(&line, left_out[i], reasons[i]);
	}
	fprintf(stderr, "%s\n", gale_buffer_string(&line));
	gale_buffer_free(&line);
	snapshot_free(snapshot);
}

static void warn_if_incomplete(gale_worker *worker)
{
	struct snapshot *snapshot = observer_snapshot(worker->observer, false);
	const struct snapshot_component *spout = SNAPSHOT_FIND(snapshot->components, FLOWS_SPOUT);
	if (SNAPSHOT_FIND(spout->notes, "input"))
		fputs("gale: stopped before the end of the input, so the totals are incomplete\n",
		      stderr);
	snapshot_free(snapshot);
}

int flows_run(gale_topology *topology, bool wants_summary, const char *rows_from, const char *noun)
{
	struct flows_progress progress = { .worker = run_start(topology) };
	const bool running = progress.worker && !progress.worker->waited;
	pthread_t thread;
	sem_init(&progress.ended, 0, 0);
	const bool draws = running && isatty(STDERR_FILENO) &&
			   pthread_create(&thread, NULL, show_progress, &progress) == 0;
	run_wait(progress.worker);
	sem_post(&progress.ended);
	if (draws)
		pthread_join(thread, NULL);
	sem_destroy(&progress.ended);
	// A run that was aborted has no results to sum up.
	const bool has_results = running && atomic_load(&progress.worker->engine.unfinished) == 0;
	if (has_results && wants_summary)
		summarise(progress.worker, rows_from, noun);
	if (has_results)
		warn_if_incomplete(progress.worker);
	return run_finish(topology, progress.worker);
}
