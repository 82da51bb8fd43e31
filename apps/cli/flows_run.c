// SPDX-License-Identifier: BSD-3-Clause
// What `gale flows` says beside its results: a progress bar, and a summary.
#include <inttypes.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

#include <jansson.h>

#include <gale/value.h>

#include "apps/cli/flows.h"
#include "control/run/run.h"
#include "dataplane/components/output/status.h"

#define FIRST_DRAWN (500 * GALE_MILLISECOND)
#define REDRAWN (100 * GALE_MILLISECOND)
enum { BAR_COLUMNS = 24 };

struct watch {
	const char *rows; // what to call a row in the summary
	gale_worker *worker;
	sem_t ended;
};

static json_t *statistics_of(gale_worker *worker)
{
	char *text = gale_statistics(worker);
	json_t *statistics = json_loads(text, 0, NULL);
	free(text);
	return statistics;
}

static json_t *component(const json_t *statistics, const char *name)
{
	return json_object_get(json_object_get(statistics, "components"), name);
}

static uint64_t total(const json_t *statistics, const char *counter)
{
	const json_t *counters = json_object_get(component(statistics, FLOWS_SPOUT), "counters");
	return json_integer_value(json_object_get(counters, counter));
}

static double seconds_running(const gale_worker *worker)
{
	return (double)(gale_clock() - worker->engine.started_at) / GALE_SECOND;
}

static void draw(gale_worker *worker, gale_buffer *line)
{
	json_t *statistics = statistics_of(worker);
	double seconds = seconds_running(worker),
	       size = (double)total(statistics, "progress.total");
	double packets = (double)total(statistics, "packets.received");
	double share = size > 0 ? MIN((double)total(statistics, "progress.done") / size, 1) : 0;
	json_decref(statistics);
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
	struct watch *watch = argument;
	gale_buffer line = { 0 };
	for (int64_t pause = FIRST_DRAWN;; pause = REDRAWN) {
		int64_t ns = gale_now().ns + pause;
		if (sem_timedwait(&watch->ended,
				  &(struct timespec){ ns / GALE_SECOND, ns % GALE_SECOND }) == 0)
			break;
		line.size = 0;
		draw(watch->worker, &line);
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
	char digits[24];
	for (int i = 0, size = sprintf(digits, "%" PRIu64, count); i < size; i++) {
		if (i > 0 && (size - i) % 3 == 0)
			gale_buffer_add_char(line, ',');
		gale_buffer_add_char(line, digits[i]);
	}
	gale_buffer_printf(line, " %s", noun);
}

static void summarise(const struct watch *watch)
{
	static const char *const left_out[][2] = {
		{ "packets.filtered", "filtered" },
		{ "packets.non_ip", "not IP" },
		{ "packets.malformed", "malformed" },
		{ "packets.dropped", "dropped before Gale" },
	};
	json_t *statistics = statistics_of(watch->worker);
	gale_buffer line = { 0 };
	uint64_t rows = json_integer_value(
			 json_object_get(component(statistics, FLOWS_COUNTER), "emitted")),
		 counted = total(statistics, "packets.counted");
	add_count(&line, rows, watch->rows);
	gale_buffer_add_string(&line, rows == 1 ? ", " : "s, ");
	add_count(&line, counted, counted == 1 ? "packet" : "packets");
	gale_buffer_printf(&line, ", %s in %s",
			   gale_human((double)total(statistics, "bytes"), "B").text,
			   gale_human_duration(seconds_running(watch->worker) * GALE_SECOND).text);
	const char *before = "; left out: ";
	for (size_t i = 0; i < GALE_COUNT(left_out); i++) {
		uint64_t count = total(statistics, left_out[i][0]);
		if (count == 0)
			continue;
		gale_buffer_add_string(&line, before);
		add_count(&line, count, left_out[i][1]);
		before = ", ";
	}
	json_decref(statistics);
	fprintf(stderr, "%s\n", gale_buffer_string(&line));
	gale_buffer_free(&line);
}

int flows_run(gale_topology *topology, bool wants_summary, const char *rows)
{
	struct watch watch = { .rows = rows, .worker = run_start(topology) };
	const bool running = watch.worker && !watch.worker->waited;
	pthread_t thread;
	sem_init(&watch.ended, 0, 0);
	const bool draws = running && isatty(STDERR_FILENO) &&
			   pthread_create(&thread, NULL, show_progress, &watch) == 0;
	run_wait(watch.worker);
	sem_post(&watch.ended);
	if (draws)
		pthread_join(thread, NULL);
	sem_destroy(&watch.ended);
	// A run that was aborted has no results to sum up.
	if (running && wants_summary && atomic_load(&watch.worker->engine.unfinished) == 0)
		summarise(&watch);
	return run_finish(topology, watch.worker);
}
