// SPDX-License-Identifier: BSD-3-Clause
// What a client reads of a cluster: its machines, its topologies, their statistics and their logs.
#include <stdlib.h>

#include <gale/memory.h>
#include <gale/task.h>
#include <gale/value.h>

#include "control/cluster/console.h"
#include "control/cluster/logs.h"
#include "control/observe/stats.h"

#define FOLLOW_PERIOD (200 * GALE_MILLISECOND)

static json_t *summarise(const struct sighting *sighting)
{
	const json_t *topology = sighting->topology;
	unsigned workers = topology_workers(topology);
	const double age =
		(double)(gale_now().ns - integer_at(topology, "submitted")) / GALE_SECOND;
	return json_pack("{ss ss so* si sI sO*}", "name", text_at(topology, "name"), "state",
			 sighting_state(sighting), "uptime",
			 sighting_is_over(sighting) ? NULL : json_real(age), "workers", workers,
			 "tasks", (json_int_t)json_array_size(json_object_get(topology, "tasks")),
			 "note", json_object_get(topology, "note"));
}

static json_t *list_machines(struct store *store, const json_t *worker_counts)
{
	json_t *records = store_list(store, STORE_MACHINES), *spare = free_machines(store, NULL);
	json_t *machines = json_array(), *record;
	const char *name;
	json_object_foreach(records, name, record)
		json_array_append_new(
			machines,
			json_pack("{ss ss sI sI sO sO sI}", "name", name, "address",
				  text_at(record, "address"), "cores",
				  (json_int_t)json_array_size(json_object_get(record, "cpus")),
				  "free",
				  (json_int_t)json_array_size(
					  json_object_get(json_object_get(spare, name), "cpus")),
				  "ports", json_object_get(record, "ports"), "labels",
				  json_object_get(record, "labels"), "workers",
				  (json_int_t)integer_at(worker_counts, name)));
	json_decref(spare);
	json_decref(records);
	return machines;
}

static json_t *list_nimbuses(struct store *store)
{
	json_t *records = store_list(store, STORE_NIMBUS), *nimbuses = json_array(), *record;
	const char *name;
	json_object_foreach(records, name, record)
		json_array_append_new(nimbuses,
				      json_pack("{ss sb}", "address", text_at(record, "address"),
						"leader", record == leader_among(records)));
	json_decref(records);
	return nimbuses;
}

json_t *view_list(struct console *console, const json_t *request)
{
	struct store *store = console->store;
	json_t *records = store_refresh(store) ? store_list(store, STORE_TOPOLOGIES) : NULL;
	if (records == NULL)
		return reply_failure("ZooKeeper is out of reach");
	json_t *topologies = json_array(), *worker_counts = json_object(), *record, *member;
	const char *name, *key;
	json_object_foreach(records, name, record) {
		struct sighting sighting = { record, topology_members(store, record) };
		if (!sighting_is_over(&sighting) || text_is(record, "phase", "failed") ||
		    flag_at(request, "all"))
			json_array_append_new(topologies, summarise(&sighting));
		json_object_foreach(sighting.members, key, member) {
			const char *machine = text_at(member, "machine");
			json_object_set_new(worker_counts, machine,
					    json_integer(integer_at(worker_counts, machine) + 1));
		}
		json_decref(sighting.members);
	}
	json_t *reply =
		json_pack("{so so so}", "topologies", topologies, "machines",
			  list_machines(store, worker_counts), "nimbus", list_nimbuses(store));
	json_decref(worker_counts);
	json_decref(records);
	return reply;
}

static json_t *describe_workers(const struct sighting *sighting)
{
	const json_t *topology = sighting->topology;
	json_t *workers = json_array(), *component;
	for (unsigned i = 0; i < topology_workers(topology); i++) {
		const json_t *slot = topology_slot(topology, i),
			     *lock = member_of(sighting->members, "worker", i);
		const json_t *fault = member_of(sighting->members, "fault", i);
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
	size_t i, task = 0;
	json_array_foreach(json_object_get(json_object_get(topology, "plan"), "components"), i,
			   component) {
		for (int index = 0; index < integer_at(component, "tasks"); index++) {
			json_int_t worker = json_integer_value(
				json_array_get(json_object_get(topology, "tasks"), task++));
			json_array_append_new(
				json_object_get(json_array_get(workers, worker), "tasks"),
				json_sprintf("%s:%d", text_at(component, "name"), index));
		}
	}
	return workers;
}

static json_t *last_statistics(struct console *console, const json_t *topology, unsigned worker)
{
	gale_buffer text = { 0 }, lines = { 0 };
	do {
		json_decref(console_read(console, topology,
					 text_at(topology_slot(topology, worker), "machine"),
					 worker, WORKER_STATISTICS, (int64_t)text.size, &lines));
		gale_buffer_add(&text, lines.data, lines.size);
	} while (lines.size > 0);
	json_t *statistics = json_loads(gale_buffer_string(&text), 0, NULL);
	gale_buffer_free(&lines);
	gale_buffer_free(&text);
	return statistics;
}

json_t *view_stats(struct console *console, struct sighting *sighting, const json_t *request)
{
	json_t *replies = console_ask_workers(console, sighting, request), *parts = json_array();
	json_t *workers = describe_workers(sighting), *worker;
	size_t i;
	json_array_foreach(workers, i, worker) {
		json_t *part = json_array_get(replies, i);
		if (reply_error(part) != NULL)
			json_object_set_new(worker, "state", json_string("unreachable"));
		if (json_is_object(part) && reply_error(part) == NULL)
			json_incref(part);
		else
			part = topology_has_ended(sighting->topology)
				       ? last_statistics(console, sighting->topology, i)
				       : NULL;
		if (part == NULL)
			continue;
		json_object_set(worker, "links", json_object_get(part, "links"));
		json_object_del(part, "links");
		json_object_update_new(part,
				       json_pack("{ss sI}", "host", text_at(worker, "machine"),
						 "worker", (json_int_t)i));
		json_array_append_new(parts, part);
	}
	json_t *statistics = stats_merge(parts), *summary = summarise(sighting);
	static const char *const taken[] = { "name", "state", "note" };
	for (i = 0; i < GALE_COUNT(taken); i++)
		json_object_set(statistics, taken[i], json_object_get(summary, taken[i]));
	json_object_set_new(statistics, "workers", workers);
	json_decref(summary);
	json_decref(parts);
	json_decref(replies);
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

// Prints what is new in one file, and keeps its place in `offsets`. Returns NULL, or a failed
// reply.
static json_t *print_log(struct console *console, const json_t *topology, const json_t *log,
			 const char *file, FILE *to, json_t *offsets)
{
	unsigned worker = integer_at(log, "worker");
	char *source = gale_sprintf("worker %u on %s", worker, text_at(log, "machine"));
	char *key = gale_sprintf("%s %s", source, file);
	gale_buffer lines = { 0 };
	json_t *reply = NULL;
	do {
		json_decref(reply);
		reply = console_read(console, topology, text_at(log, "machine"), worker, file,
				     integer_at(offsets, key), &lines);
		json_object_set(offsets, key, json_object_get(reply, "offset"));
		if (flag_at(reply, "skipped"))
			fprintf(stderr, "%s: the older part of its %s is no longer kept\n", source,
				file);
		if (lines.size > 0 && strcmp(file, WORKER_LOG) == 0)
			print_messages(to, source, &lines);
		else if (lines.size > 0)
			fwrite(lines.data, 1, lines.size, to);
	} while (lines.size >= LOGS_READ_SIZE / 2 ||
		 (lines.size > 0 && topology_has_ended(topology)));
	fflush(to);
	json_t *failure = reply_error(reply)
				  ? reply_failure("no log from %s: %s", source, reply_error(reply))
				  : NULL;
	json_decref(reply);
	gale_buffer_free(&lines);
	free(key);
	free(source);
	return failure;
}

static json_t *print_logs(struct console *console, const json_t *topology,
			  const struct log_request *request, json_t *offsets)
{
	const struct {
		const char *file;
		FILE *to;
	} kinds[] = { { WORKER_LOG, request->messages }, { WORKER_OUTPUT, request->output } };
	json_t *failure = NULL, *log;
	size_t i, chosen = 0;
	json_array_foreach(json_object_get(topology, "logs"), i, log) {
		if (request->worker >= 0 && request->worker != integer_at(log, "worker"))
			continue;
		chosen++;
		for (size_t k = 0; k < GALE_COUNT(kinds); k++) {
			json_t *latest = kinds[k].to
						 ? print_log(console, topology, log, kinds[k].file,
							     kinds[k].to, offsets)
						 : NULL;
			json_decref(latest != NULL ? failure : NULL);
			failure = latest ?: failure;
		}
	}
	return chosen > 0 ? failure
			  : reply_refusal("%s has workers 0 to %u", request->name,
					  topology_workers(topology) - 1);
}

json_t *cluster_print_logs(struct client *client, const struct log_request *request)
{
	struct console *console = (struct console *)client;
	struct sighting sighting = { 0 };
	json_t *offsets = json_object(), *failure;
	while ((failure = console_look(console, request->name, &sighting)) == NULL) {
		failure = print_logs(console, sighting.topology, request, offsets);
		if (!request->follow || sighting_is_over(&sighting) || flag_at(failure, "usage"))
			break;
		json_decref(failure);
		store_wait(console->store, FOLLOW_PERIOD);
	}
	sighting_free(&sighting);
	json_decref(offsets);
	return failure ?: json_object();
}
