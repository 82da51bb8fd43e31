// SPDX-License-Identifier: BSD-3-Clause
// The requests that read a cluster: its machines, its topologies, their statistics and their logs.
#include <gale/task.h>
#include <gale/value.h>

#include "control/cluster/client_private.h"
#include "control/cluster/logs.h"
#include "control/observe/stats.h"

#define FOLLOW_PERIOD (200 * GALE_MILLISECOND)

static json_t *summarise(const struct topology_view *view)
{
	const json_t *topology = view->topology;
	unsigned workers = topology_workers(topology);
	const double age =
		(double)(gale_now().ns - integer_at(topology, "submitted")) / GALE_SECOND;
	return json_pack("{ss ss so* si sI sO*}", "name", text_at(topology, "name"), "state",
			 view_state(view), "uptime", view_is_over(view) ? NULL : json_real(age),
			 "workers", workers, "tasks",
			 (json_int_t)json_array_size(json_object_get(topology, "tasks")), "note",
			 json_object_get(topology, "note"));
}

static json_t *list_machines(struct store *store, const json_t *worker_counts)
{
	json_auto_t *records = store_list(store, STORE_MACHINES),
		    *spare = free_machines(store, NULL);
	json_t *machines = json_array(), *record;
	const char *name;
	json_object_foreach(records, name, record) {
		const json_int_t cores = json_array_size(member(record, "cpus"));
		const json_int_t unused = json_array_size(member(member(spare, name), "cpus"));
		json_array_append_new(machines,
				      json_pack("{ss ss sI sI sO sO sI}", "name", name, "address",
						text_at(record, "address"), "cores", cores, "free",
						unused, "ports", member(record, "ports"), "labels",
						member(record, "labels"), "workers",
						integer_at(worker_counts, name)));
	}
	return machines;
}

static json_t *list_nimbuses(struct store *store)
{
	json_auto_t *records = store_list(store, STORE_NIMBUS);
	json_t *nimbuses = json_array(), *record;
	const char *name;
	json_object_foreach(records, name, record)
		json_array_append_new(nimbuses,
				      json_pack("{ss sb}", "address", text_at(record, "address"),
						"leader", record == leader_among(records)));
	return nimbuses;
}

json_t *query_list(struct cluster_client *cluster, const json_t *request)
{
	struct store *store = cluster->store;
	json_auto_t *records = store_refresh(store) ? store_list(store, STORE_TOPOLOGIES) : NULL;
	if (records == NULL)
		return reply_failure("ZooKeeper is out of reach");
	json_auto_t *worker_counts = json_object();
	json_t *topologies = json_array(), *record, *member;
	const char *name, *key;
	json_object_foreach(records, name, record) {
		AUTO_VIEW struct topology_view view = { json_incref(record),
							topology_members(store, record) };
		if (!view_is_over(&view) || text_is(record, "phase", "failed") ||
		    flag_at(request, "all"))
			json_array_append_new(topologies, summarise(&view));
		json_object_foreach(view.members, key, member) {
			const char *machine = text_at(member, "machine");
			json_object_set_new(worker_counts, machine,
					    json_integer(integer_at(worker_counts, machine) + 1));
		}
	}
	return json_pack("{so so so}", "topologies", topologies, "machines",
			 list_machines(store, worker_counts), "nimbus", list_nimbuses(store));
}

static json_t *describe_workers(const struct topology_view *view)
{
	const json_t *topology = view->topology;
	json_t *workers = json_array(), *number;
	for (unsigned i = 0; i < topology_workers(topology); i++) {
		const json_t *slot = topology_slot(topology, i),
			     *lock = member_of(view->members, "worker", i);
		const json_t *fault = member_of(view->members, "fault", i);
		const char *absence = topology_has_ended(topology) ? "ended" : "absent";
		json_array_append_new(
			workers,
			json_pack("{si ss sO* sO* sO ss sI sO* s[] s[]}", "worker", i, "machine",
				  text_at(slot, "machine"), "address",
				  json_object_get(lock, "address"), "pid",
				  json_object_get(lock, "pid"), "cpus",
				  json_object_get(slot, "cpus"), "state",
				  lock != NULL ? text_at(lock, "state") : absence, "restarts",
				  (json_int_t)integer_at(fault, "restarts"), "last_error",
				  json_object_get(fault, "error"), "tasks", "links"));
	}
	json_auto_t *tasks = topology_tasks(topology);
	const char *task;
	json_object_foreach(tasks, task, number) {
		json_t *worker = json_array_get(workers, json_integer_value(number));
		json_array_append_new(member(worker, "tasks"), json_string(task));
	}
	return workers;
}

// Reads a worker's file from the supervisor of that machine (logs.h).
static json_t *read_log(struct cluster_client *cluster, const json_t *topology, const char *machine,
			unsigned worker, const char *file, int64_t offset, gale_buffer *lines)
{
	json_auto_t *supervisor = store_get(cluster->store, STORE_MACHINES, machine);
	json_auto_t *request =
		json_pack("{ss ss ss si ss sI}", "verb", "read", "name", text_at(topology, "name"),
			  "id", text_at(topology, "id"), "worker", worker, "file", file, "offset",
			  (json_int_t)offset);
	lines->size = 0;
	if (!json_is_object(supervisor))
		return reply_failure("the supervisor of %s is not running", machine);
	return channel_ask(&cluster->key, text_at(supervisor, "address"), request, NULL, lines);
}

static json_t *last_statistics(struct cluster_client *cluster, const json_t *topology,
			       unsigned worker)
{
	const char *machine = text_at(topology_slot(topology, worker), "machine");
	GALE_AUTO_BUFFER gale_buffer text = { 0 }, lines = { 0 };
	do {
		json_decref(read_log(cluster, topology, machine, worker, WORKER_STATISTICS,
				     (int64_t)text.size, &lines));
		gale_buffer_add(&text, lines.data, lines.size);
	} while (lines.size > 0);
	return json_loads(gale_buffer_string(&text), 0, NULL);
}

json_t *query_stats(struct cluster_client *cluster, const struct topology_view *view,
		    const json_t *request)
{
	json_auto_t *replies = cluster_ask_workers(cluster, view, request), *parts = json_array();
	json_t *workers = describe_workers(view), *worker;
	size_t i;
	json_array_foreach(workers, i, worker) {
		json_t *reply = json_array_get(replies, i), *part = NULL;
		if (reply_error(reply) != NULL)
			json_object_set_new(worker, "state", json_string("unreachable"));
		if (json_is_object(reply) && reply_error(reply) == NULL)
			part = json_incref(reply);
		else if (topology_has_ended(view->topology))
			part = last_statistics(cluster, view->topology, i);
		if (part == NULL)
			continue;
		json_object_set(worker, "links", json_object_get(part, "links"));
		json_object_del(part, "links");
		json_object_update_new(part,
				       json_pack("{ss sI}", "host", text_at(worker, "machine"),
						 "worker", (json_int_t)i));
		json_array_append_new(parts, part);
	}
	json_t *statistics = stats_merge(parts);
	json_object_update_new(statistics,
			       json_pack("{ss ss sO* so}", "name", text_at(view->topology, "name"),
					 "state", view_state(view), "note",
					 member(view->topology, "note"), "workers", workers));
	return statistics;
}

static void print_messages(FILE *to, const char *prefix, const gale_buffer *lines)
{
	for (const char *line = lines->data, *end = line + lines->size, *next; line < end;
	     line = next) {
		next = memchr(line, '\n', end - line);
		next = next != NULL ? next + 1 : end;
		fprintf(to, "%s: %.*s", prefix, (int)(next - line), line);
	}
}

// Prints what is new in one file, and keeps its offset in `offsets`.
static void print_log(struct cluster_client *cluster, const json_t *topology, const json_t *log,
		      const char *file, FILE *to, json_t *offsets, char **error)
{
	unsigned worker = integer_at(log, "worker");
	GALE_AUTO_FREE char *source =
		gale_sprintf("worker %u on %s", worker, text_at(log, "machine"));
	GALE_AUTO_FREE char *key = gale_sprintf("%s %s", source, file);
	GALE_AUTO_BUFFER gale_buffer lines = { 0 };
	do {
		json_auto_t *reply = read_log(cluster, topology, text_at(log, "machine"), worker,
					      file, integer_at(offsets, key), &lines);
		if (reply_error(reply) != NULL)
			set_error(error, "no log from %s: %s", source, reply_error(reply));
		json_object_set(offsets, key, json_object_get(reply, "offset"));
		if (flag_at(reply, "skipped"))
			fprintf(stderr, "%s: the older part of its %s is no longer kept\n", source,
				file);
		if (lines.size > 0 && strcmp(file, WORKER_LOG) == 0)
			print_messages(to, source, &lines);
		else if (lines.size > 0)
			fwrite(lines.data, 1, lines.size, to);
		fflush(to);
	} while (lines.size >= LOGS_READ_SIZE / 2 ||
		 (lines.size > 0 && topology_has_ended(topology)));
}

static json_t *print_logs(struct cluster_client *cluster, const json_t *topology,
			  const struct log_request *request, json_t *offsets)
{
	GALE_AUTO_FREE char *error = NULL;
	json_t *log;
	size_t i, chosen = 0;
	json_array_foreach(json_object_get(topology, "logs"), i, log) {
		if (request->worker >= 0 && request->worker != integer_at(log, "worker"))
			continue;
		chosen++;
		if (request->messages != NULL)
			print_log(cluster, topology, log, WORKER_LOG, request->messages, offsets,
				  &error);
		print_log(cluster, topology, log, WORKER_OUTPUT, request->output, offsets, &error);
	}
	if (chosen == 0)
		return reply_refusal("%s has workers 0 to %u", request->name,
				     topology_workers(topology) - 1);
	return error != NULL ? reply_failure("%s", error) : NULL;
}

json_t *cluster_print_logs(struct client *client, const struct log_request *request)
{
	struct cluster_client *cluster = (struct cluster_client *)client;
	AUTO_VIEW struct topology_view view = { 0 };
	json_auto_t *offsets = json_object();
	json_t *failure;
	while ((failure = view_read(cluster, request->name, &view)) == NULL) {
		failure = print_logs(cluster, view.topology, request, offsets);
		if (!request->follow || view_is_over(&view) || flag_at(failure, "usage"))
			break;
		json_decref(failure);
		mainloop_wait(FOLLOW_PERIOD);
	}
	return failure ?: json_object();
}
