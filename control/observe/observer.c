// SPDX-License-Identifier: BSD-3-Clause
// The observer's thread, what it serves, and the worker's side of each verb.
#include "control/observe/observer.h"

#include <errno.h>
#include <limits.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <event2/event.h>

#include <gale/memory.h>

#include "control/observe/fields.h"
#include "control/observe/monitor.h"
#include "control/observe/server.h"
#include "control/observe/stats.h"
#include "control/observe/stats_file.h"
#include "control/observe/web.h"
#include "dataplane/base/thread.h"

struct observer {
	struct client client;
	struct monitor monitor;
	char *name;
	FILE *stats_file;

	struct event_base *base;
	struct event *look, *stop;
	struct server *server;
	struct web *web;
	pthread_t thread;
	bool running;
};

static json_t *outcome(char *refusal)
{
	json_t *reply = refusal ? reply_failure("%s", refusal) : json_object();
	free(refusal);
	return reply;
}

static json_t *change(struct observer *observer, const json_t *request)
{
	struct monitor *monitor = &observer->monitor;
	const bool pin = text_is(request, "verb", "pin");
	const char *subject, *key = pin ? "cpu" : "parallelism";
	json_int_t number;
	json_error_t error;
	if (json_unpack_ex((json_t *)request, &error, 0, "{ss sI}", pin ? "task" : "component",
			   &subject, key, &number) < 0)
		return reply_refusal("%s", error.text);
	if (number < 0 || number > INT_MAX)
		return reply_refusal("%s %lld is out of range", key, number);

	char *refusal = pin ? worker_move(monitor->worker, subject, (int)number)
			    : worker_rebalance(monitor->worker, subject, (unsigned)number);
	pthread_mutex_lock(&monitor->engine->shape_lock);
	monitor_catch_up(monitor);
	pthread_mutex_unlock(&monitor->engine->shape_lock);
	return outcome(refusal);
}

static json_t *placement(gale_worker *worker)
{
	char *text = NULL;
	size_t size;
	FILE *file = open_memstream(&text, &size);
	pthread_mutex_lock(&worker->engine.shape_lock);
	struct plan plan = worker_plan(worker);
	plan_save(worker->topology, &plan, file);
	pthread_mutex_unlock(&worker->engine.shape_lock);
	plan_free(&plan);
	fclose(file);
	json_t *reply = json_pack("{ss}", "placement", text);
	free(text);
	return reply;
}

json_t *observer_handle(struct observer *observer, const json_t *request)
{
	static const struct {
		const char *verb;
		void (*apply)(gale_worker *worker);
	} signals[] = {
		{ "activate", gale_activate },
		{ "deactivate", gale_deactivate },
		{ "reload", gale_reload },
		{ "kill", gale_stop },
	};
	struct monitor *monitor = &observer->monitor;
	for (size_t i = 0; i < GALE_COUNT(signals); i++) {
		if (text_is(request, "verb", signals[i].verb)) {
			signals[i].apply(monitor->worker);
			return json_object();
		}
	}
	if (text_is(request, "verb", "list"))
		return json_pack("{s[o]}", "topologies", monitor_summary(monitor, observer->name));
	if (text_is(request, "verb", "stats"))
		return monitor_report(monitor, observer->name,
				      json_is_true(member(request, "history")));
	if (text_is(request, "verb", "pin") || text_is(request, "verb", "rebalance"))
		return change(observer, request);
	if (text_is(request, "verb", "placement"))
		return placement(monitor->worker);
	return reply_refusal("unknown verb \"%s\"", text_at(request, "verb"));
}

static json_t *call(struct client *client, const json_t *request)
{
	return observer_handle((struct observer *)client, request);
}

char *gale_statistics(gale_worker *worker)
{
	json_t *stats = monitor_report(&worker->observer->monitor, worker->observer->name, false);
	char *text = stats_dump(stats);
	json_decref(stats);
	return text;
}

static bool open_socket(struct observer *observer, gale_worker *worker)
{
	const gale_topology *topology = worker->topology;
	bool taken;
	char *why = NULL;
	observer->server = server_start(observer->base, &observer->client, observer->name,
					topology->settings.exact_name, &taken, &why);
	// Only a live run is likely to be looked for, so only there is its name worth a line.
	bool live = false;
	for (unsigned i = 0; i < topology->graph.component_count; i++)
		live |= topology->graph.components[i]->live;

	if (taken) {
		worker_fail(worker, "%s", why);
	} else if (observer->server == NULL) {
		if (live || topology->settings.exact_name)
			fprintf(stderr, "gale: running without a control socket: %s\n", why);
	} else if (strcmp(server_name(observer->server), observer->name) != 0) {
		if (live)
			fprintf(stderr, "gale: \"%s\" is running already, so this is \"%s\"\n",
				observer->name, server_name(observer->server));
		free(observer->name);
		observer->name = gale_strdup(server_name(observer->server));
	}
	free(why);
	return !taken;
}

static bool open_web(struct observer *observer, gale_worker *worker)
{
	const char *address = worker->topology->settings.http;
	if (address == NULL)
		return true;
	char *why = NULL;
	observer->web = web_start(observer->base, address, &observer->client, &why);
	if (observer->web == NULL)
		worker_fail(worker, "%s", why);
	free(why);
	return observer->web != NULL;
}

static bool cannot_write_stats(gale_worker *worker, const char *why)
{
	return worker_fail(worker, "cannot write statistics to %s: %s",
			   worker->topology->settings.stats, why);
}

static bool open_stats_file(struct observer *observer, gale_worker *worker)
{
	const char *path = worker->topology->settings.stats;
	const char *why = path ? stats_file_open(path, &observer->stats_file) : NULL;
	return why == NULL || cannot_write_stats(worker, why);
}

static void on_look(int fd, short what, void *monitor)
{
	(void)fd, (void)what;
	monitor_look(monitor);
}

static void on_stop(int fd, short what, void *base)
{
	(void)fd, (void)what;
	event_base_loopbreak(base);
}

struct observer *observer_new(gale_worker *worker)
{
	struct event_base *base = event_base_new();
	int stop_fd = base ? eventfd(0, EFD_CLOEXEC) : -1;
	if (stop_fd < 0) {
		worker_fail(worker, "cannot start the observer: %s", strerror(errno));
		if (base)
			event_base_free(base);
		return NULL;
	}
	struct observer *observer = gale_alloc(1, sizeof(*observer));
	observer->client.call = call;
	observer->name = gale_strdup(worker->topology->graph.name);
	observer->base = base;
	observer->look = event_new(base, -1, EV_PERSIST, on_look, &observer->monitor);
	observer->stop = event_new(base, stop_fd, EV_READ, on_stop, base);
	monitor_init(&observer->monitor, worker);

	if (worker->engine.share.worker_of ||
	    (open_socket(observer, worker) && open_web(observer, worker) &&
	     open_stats_file(observer, worker)))
		return observer;
	observer_free(observer);
	return NULL;
}

static void *run(void *argument)
{
	struct observer *observer = argument;
	event_add(observer->look, &(struct timeval){ .tv_usec = 1000000 / LOOKS_A_SECOND });
	event_add(observer->stop, NULL);
	event_base_dispatch(observer->base);
	return NULL;
}

bool observer_start(struct observer *observer)
{
	struct monitor *monitor = &observer->monitor;
	monitor_begin(monitor);
	int error = thread_start(&observer->thread, "gale-observer", &monitor->engine->io_cpus, run,
				 observer);
	if (error)
		return worker_fail(monitor->worker, "cannot start the observer: %s",
				   strerror(error));
	observer->running = true;
	if (observer->web)
		fprintf(stderr, "gale: serving %s\n", web_url(observer->web));
	return true;
}

static void write_stats_file(struct observer *observer)
{
	gale_worker *worker = observer->monitor.worker;
	char *text = gale_statistics(worker);
	const bool written = fputs(text, observer->stats_file) >= 0;
	if (fclose(observer->stats_file) != 0 || !written)
		cannot_write_stats(worker, strerror(errno));
	observer->stats_file = NULL;
	free(text);
}

void observer_stop(struct observer *observer)
{
	if (observer == NULL || observer->monitor.ended_at)
		return;
	if (observer->running) {
		eventfd_write(event_get_fd(observer->stop), 1);
		pthread_join(observer->thread, NULL);
	}
	monitor_end(&observer->monitor);
	if (observer->stats_file)
		write_stats_file(observer);
	web_stop(observer->web);
	server_stop(observer->server);
}

void observer_free(struct observer *observer)
{
	if (observer == NULL)
		return;
	observer_stop(observer);
	close(event_get_fd(observer->stop));
	event_free(observer->stop);
	event_free(observer->look);
	event_base_free(observer->base);
	monitor_destroy(&observer->monitor);
	free(observer->name);
	free(observer);
}
