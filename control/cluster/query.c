// SPDX-License-Identifier: BSD-3-Clause
// The requests that read a cluster: its machines, its topologies and their statistics.
#include <gale/task.h>
#include <gale/value.h>

#include "control/cluster/client_private.h"
#include "control/cluster/logs.h"
#include "control/observe/peek.h"
#include "control/observe/results.h"
#include "control/observe/stats.h"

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
	json_auto_t *reply =
		json_pack("{so so so}", "topologies", topologies, "machines",
			  list_machines(store, worker_counts), "nimbus", list_nimbuses(store));
	// What could not be read is missing from the lists.
	return store_refresh(store) ? json_incref(reply)
				    : reply_failure("ZooKeeper is out of reach");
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

static json_t *last_statistics(struct cluster_client *cluster, const struct topology_view *view,
			       unsigned worker)
{
	const char *machine = text_at(topology_slot(view->topology, worker), "machine");
	GALE_AUTO_BUFFER gale_buffer text = { 0 }, lines = { 0 };
	do {
		json_decref(output_read(cluster, view, machine, worker, WORKER_STATISTICS,
					(int64_t)text.size, &lines));
		gale_buffer_add(&text, lines.data, lines.size);
	} while (lines.size > 0);
	return json_loads(gale_buffer_string(&text), 0, NULL);
}

// Adds a warning to the topology's own note if some workers gave no figures. Returns NULL for none.
static json_t *stats_note(const json_t *topology, size_t answered)
{
	const json_t *note = member(topology, "note");
	if (answered == topology_workers(topology))
		return json_incref((json_t *)note);
	return json_sprintf("%s%sthe figures are from only %zu of %u workers",
			    text_at(topology, "note"), note != NULL ? "; " : "", answered,
			    topology_workers(topology));
}

json_t *query_stats(struct cluster_client *cluster, const struct topology_view *view,
		    const json_t *request)
{
	struct cluster_loss loss;
	if (!loss_count(cluster->store, view->topology, &loss))
		return reply_failure("ZooKeeper is out of reach");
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
			part = last_statistics(cluster, view, i);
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
			       json_pack("{ss ss so* sI sI so}", "name",
					 text_at(view->topology, "name"), "state", view_state(view),
					 "note", stats_note(view->topology, json_array_size(parts)),
					 "lost_workers", (json_int_t)loss.workers, "lost_tuples",
					 (json_int_t)loss.tuples, "workers", workers));
	stats_renew_verdict(statistics);
	return statistics;
}

// A worker that is down only takes its own rows away.
static json_t *gather_rows(struct cluster_client *cluster, const struct topology_view *view,
			   const json_t *request, void (*merge)(json_t *reply, const json_t *other))
{
	json_auto_t *replies = cluster_ask_workers(cluster, view, request);
	json_t *merged = NULL, *failure = NULL, *reply;
	size_t i;
	json_array_foreach(replies, i, reply) {
		if (reply_error(reply) != NULL)
			failure = failure && flag_at(failure, "usage") ? failure : reply;
		else if (merged != NULL)
			merge(merged, reply);
		else if (json_is_object(reply))
			merged = reply;
	}
	return json_incref(merged ?: failure)
		       ?: reply_failure("no worker of %s is running", text_at(request, "name"));
}

json_t *query_peek(struct cluster_client *cluster, const struct topology_view *view,
		   const json_t *request)
{
	return gather_rows(cluster, view, request, peek_merge);
}

json_t *query_results(struct cluster_client *cluster, const struct topology_view *view,
		      const json_t *request)
{
	return gather_rows(cluster, view, request, results_merge);
}
