// SPDX-License-Identifier: BSD-3-Clause
// Starts and stops the observer's thread and servers, and carries out the verbs that they receive.
#include "control/observe/observer.h"

#include <errno.h>
#include <limits.h>

#include <event2/event.h>

#include <gale/memory.h>

#include "control/observe/ending.h"
#include "control/observe/fields.h"
#include "control/observe/monitor.h"
#include "control/observe/peek.h"
#include "control/observe/reload.h"
#include "control/observe/results.h"
#include "control/observe/server.h"
#include "control/observe/stats.h"
#include "control/observe/stats_file.h"
#include "control/observe/web.h"
#include "dataplane/base/log.h"
#include "dataplane/io/net/loop.h"

struct observer {
	struct client client;
	struct monitor monitor;
	struct samples samples;
	char *name;
	FILE *stats_file;

	struct event_loop loop;
	struct event *sample_timer;
	struct control_server *server;
	struct web *web;
	struct observer_extension *extension;
};

struct monitor *observer_extend(struct observer *observer, struct observer_extension *extension)
{
	observer->extension = extension;
	return &observer->monitor;
}

struct snapshot *observer_snapshot(struct observer *observer, bool history)
{
	return monitor_snapshot(&observer->monitor, observer->name, history);
}

static json_t *handle_stats(struct observer *observer, bool history)
{
	struct snapshot *snapshot = observer_snapshot(observer, history);
	json_t *stats = snapshot_to_json(snapshot);
	snapshot_free(snapshot);
	return stats;
}

static json_t *handle_list(struct observer *observer)
{
	struct snapshot *snapshot = observer_snapshot(observer, false);
	json_t *cpus = json_array();
	SNAPSHOT_FOREACH(lcore, snapshot->lcores)
		json_array_append_new(cpus, json_integer(lcore->place.cpu));
	json_t *reply = json_pack("{s[{so ss si sf so sf}]}", "topologies", "name",
				  lenient_string(snapshot->name), "state", snapshot->state, "pid",
				  snapshot->pid, "uptime", snapshot->uptime, "cpus", cpus, "rate",
				  snapshot->period[LAST_SECOND].rate);
	snapshot_free(snapshot);
	return reply;
}

static json_t *handle_pin_or_rebalance(struct observer *observer, const json_t *request)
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

	GALE_AUTO_FREE char *refusal =
		pin ? worker_move(monitor->worker, subject, (int)number)
		    : worker_rebalance(monitor->worker, subject, (unsigned)number);
	monitor_catch_up(monitor);
	return refusal ? reply_failure("%s", refusal) : json_object();
}

static json_t *handle_placement(gale_worker *worker)
{
	GALE_AUTO_FREE char *text = NULL;
	size_t size;
	FILE *file = open_memstream(&text, &size);
	pthread_mutex_lock(&worker->engine.shape_lock);
	struct plan plan = worker_plan(worker);
	plan_save(worker->topology, &plan, file);
	pthread_mutex_unlock(&worker->engine.shape_lock);
	plan_free(&plan);
	fclose(file);
	return json_pack("{ss}", "placement", text);
}

static json_t *answer(void *context, const json_t *request)
{
	struct observer *observer = context;
	static const struct {
		const char *verb;
		void (*apply)(gale_worker *worker);
	} switches[] = {
		{ "activate", gale_activate },
		{ "deactivate", gale_deactivate },
		{ "kill", gale_stop },
	};
	struct monitor *monitor = &observer->monitor;
	for (size_t i = 0; i < GALE_COUNT(switches); i++) {
		if (text_is(request, "verb", switches[i].verb)) {
			switches[i].apply(monitor->worker);
			return json_object();
		}
	}
	if (text_is(request, "verb", "reload"))
		return reload_handle(monitor->worker, request);
	if (text_is(request, "verb", "end") && monitor->ended_at)
		return ending_describe(monitor->worker, &observer->client);
	if (text_is(request, "verb", "list"))
		return handle_list(observer);
	if (text_is(request, "verb", "stats"))
		return handle_stats(observer, json_is_true(member(request, "history")));
	if (text_is(request, "verb", "pin") || text_is(request, "verb", "rebalance"))
		return handle_pin_or_rebalance(observer, request);
	if (text_is(request, "verb", "placement"))
		return handle_placement(monitor->worker);
	if (text_is(request, "verb", "peek"))
		return peek_handle(&observer->samples, request);
	if (text_is(request, "verb", "results"))
		return results_handle(&observer->samples);
	return reply_refusal("unknown verb \"%s\"", text_at(request, "verb"));
}

json_t *observer_handle(struct observer *observer, const json_t *request)
{
	return client_follow(answer(observer, request), answer, observer);
}

static json_t *call(struct client *client, const json_t *request)
{
	struct observer *observer = (struct observer *)client;
	monitor_wake(&observer->monitor);
	struct observer_extension *extension = observer->extension;
	json_t *reply = extension && text_is(request, "verb", extension->verb)
				? extension->answer(extension, request)
				: answer(observer, request);
	monitor_wait(&observer->monitor);
	return reply;
}

char *gale_statistics(gale_worker *worker)
{
	json_auto_t *stats = handle_stats(worker->observer, false);
	return stats_dump(stats);
}

static bool open_socket(struct observer *observer, gale_worker *worker)
{
	const gale_topology *topology = worker->topology;
	bool taken;
	GALE_AUTO_FREE char *why = NULL;
	observer->server = server_start(observer->loop.base, &observer->client, observer->name,
					topology->settings.exact_name, &taken, &why);
	// Users rarely address a run on files by name, so only a live run warns about its socket.
	bool live = false;
	for (unsigned i = 0; i < topology->graph.component_count; i++)
		live |= topology->graph.components[i]->live;

	if (taken) {
		worker_fail(worker, "%s", why);
	} else if (observer->server == NULL) {
		if (live || topology->settings.exact_name)
			log_message("running without a control socket: %s", why);
	} else if (strcmp(server_name(observer->server), observer->name) != 0) {
		if (live)
			log_message("\"%s\" is running already, so this is \"%s\"", observer->name,
				    server_name(observer->server));
		free(observer->name);
		observer->name = gale_strdup(server_name(observer->server));
	}
	return !taken;
}

static bool open_web(struct observer *observer, gale_worker *worker)
{
	const char *address = worker->topology->settings.http;
	GALE_AUTO_FREE char *why = NULL;
	if (address)
		observer->web =
			web_start(observer->loop.base, address, &observer->client, observer, &why);
	return why == NULL || worker_fail(worker, "%s", why);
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

static void on_sample(int fd, short what, void *argument)
{
	(void)fd, (void)what;
	struct observer *observer = argument;
	monitor_wake(&observer->monitor);
	monitor_sample(&observer->monitor);
	samples_renew(&observer->samples);
	if (observer->extension)
		observer->extension->tick(observer->extension);
	monitor_wait(&observer->monitor);
}

struct observer *observer_new(gale_worker *worker)
{
	struct observer *observer = gale_alloc(1, sizeof(*observer));
	const int error = event_loop_init(&observer->loop);
	if (error) {
		worker_fail(worker, "cannot start the observer: %s", strerror(error));
		free(observer);
		return NULL;
	}
	observer->client.call = call;
	observer->name = gale_strdup(worker->topology->graph.name);
	observer->sample_timer =
		event_new(observer->loop.base, -1, EV_PERSIST, on_sample, observer);
	monitor_init(&observer->monitor, worker);
	samples_init(&observer->samples, &worker->engine);

	const bool in_cluster = worker->engine.share.worker_of != NULL;
	if (in_cluster || (open_socket(observer, worker) && open_web(observer, worker) &&
			   open_stats_file(observer, worker)))
		return observer;
	observer_free(observer);
	return NULL;
}

bool observer_start(struct observer *observer)
{
	struct monitor *monitor = &observer->monitor;
	monitor_begin(monitor);
	event_add(observer->sample_timer,
		  &(struct timeval){ .tv_usec = 1000000 / SAMPLES_PER_SECOND });
	const int error =
		event_loop_start(&observer->loop, "gale-observer", &monitor->engine->io_cpus);
	if (error)
		return worker_fail(monitor->worker, "cannot start the observer: %s",
				   strerror(error));
	if (observer->web)
		log_message("serving %s%s", web_url(observer->web), web_remark(observer->web));
	return true;
}

static void write_stats_file(struct observer *observer)
{
	gale_worker *worker = observer->monitor.worker;
	GALE_AUTO_FREE char *text = gale_statistics(worker);
	const bool written = fputs(text, observer->stats_file) >= 0;
	if (fclose(observer->stats_file) != 0 || !written)
		cannot_write_stats(worker, strerror(errno));
	observer->stats_file = NULL;
}

void observer_stop(struct observer *observer)
{
	if (observer == NULL || observer->monitor.ended_at)
		return;
	event_loop_stop(&observer->loop);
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
	if (observer->extension)
		observer->extension->release(observer->extension);
	event_free(observer->sample_timer);
	event_loop_destroy(&observer->loop);
	samples_destroy(&observer->samples);
	monitor_destroy(&observer->monitor);
	free(observer->name);
	free(observer);
}
