// SPDX-License-Identifier: BSD-3-Clause
// A supervisor: it offers its machine, and runs the workers that are assigned to it.
#include <signal.h>
#include <stdlib.h>

#include <gale/memory.h>

#include "control/cluster/child.h"
#include "control/cluster/logs.h"
#include "control/cluster/offer.h"
#include "control/cluster/package.h"
#include "control/cluster/record.h"
#include "control/observe/client.h"

#define REVIEW_PERIOD (500 * GALE_MILLISECOND)
#define CHORE_PERIOD (2 * GALE_SECOND)
// A worker that is no longer wanted ends by itself, after its drain. This is for one that hangs.
#define LAST_RESORT (600 * GALE_SECOND)
#define SHUTDOWN_TIME (20 * GALE_SECOND)

struct supervisor {
	struct daemon daemon;
	struct household household;
	json_t *offer;
	bool name_taken;
	struct child *children;
	size_t child_count;
	int64_t chores_at;
};

static json_t *handle(struct request *request, void *argument)
{
	const struct daemon *daemon = argument;
	if (text_is(request->message, "verb", "package"))
		return shelf_serve(daemon->shelf, request->message, &request->reply_blob);
	if (text_is(request->message, "verb", "read"))
		return logs_read(daemon->folder, request->message, &request->reply_blob);
	return reply_refusal("a supervisor does not know that request");
}

// True once the machine's record is this session's. One with the same address is from before a
// restart, since the address is now bound here.
static bool announce(struct supervisor *supervisor)
{
	struct store *store = supervisor->daemon.store;
	const char *name = supervisor->household.machine;
	json_t *record = store_get(store, STORE_MACHINES, name);
	bool mine = flag_at(record, "_mine");
	bool same_address = text_is(record, "address", text_at(supervisor->offer, "address"));
	bool taken = json_is_object(record) && !same_address;
	if (taken && !supervisor->name_taken)
		say("the supervisor at %s is also named %s; waiting for it to go",
		    text_at(record, "address"), name);
	supervisor->name_taken = taken;

	if (mine && !json_equal(json_object_get(record, "ports"),
				json_object_get(supervisor->offer, "ports")))
		record_amend(store, record, json_incref(supervisor->offer), NULL);
	else if (json_is_null(record) ||
		 (!mine && same_address && store_delete(store, record, NULL) == STORE_OK))
		mine = store_create(store, STORE_MACHINES, name, json_copy(supervisor->offer),
				    STORE_EPHEMERAL, NULL) == STORE_OK;
	json_decref(record);
	return mine;
}

static struct child *find_child(struct supervisor *supervisor, const json_t *topology,
				unsigned worker)
{
	for (size_t i = 0; i < supervisor->child_count; i++) {
		struct child *child = &supervisor->children[i];
		if (child->worker == worker &&
		    text_is(child->topology, "id", text_at(topology, "id")))
			return child;
	}
	supervisor->children = gale_resize(supervisor->children, supervisor->child_count + 1,
					   sizeof(*supervisor->children));
	supervisor->children[supervisor->child_count] = (struct child){ .worker = worker };
	return &supervisor->children[supervisor->child_count++];
}

static void mark_wanted(struct supervisor *supervisor, json_t *topology, int64_t now)
{
	for (unsigned worker = 0; worker < topology_workers(topology); worker++) {
		if (!text_is(topology_slot(topology, worker), "machine",
			     supervisor->household.machine))
			continue;
		struct child *child = find_child(supervisor, topology, worker);
		json_decref(child->topology);
		child->topology = json_incref(topology);
		child->wanted_at = now;
	}
}

// Returns how long there is until a worker is due.
static int64_t tend_children(struct supervisor *supervisor, int64_t now)
{
	int64_t wait = REVIEW_PERIOD;
	for (size_t i = supervisor->child_count; i-- > 0;) {
		struct child *child = &supervisor->children[i];
		if (child->pid != 0) {
			if (now - child->wanted_at > LAST_RESORT)
				kill(child->pid, SIGKILL);
		} else if (!child_report(child, &supervisor->household, supervisor->daemon.store)) {
			continue;
		} else if (child->wanted_at != now) {
			child_free(child);
			*child = supervisor->children[--supervisor->child_count];
		} else if (child->due_at <= now) {
			child_start(child, &supervisor->household);
		} else if (child->due_at - now < wait) {
			wait = child->due_at - now;
		}
	}
	return wait;
}

static void do_chores(struct supervisor *supervisor, const json_t *topologies)
{
	json_object_set_new(supervisor->offer, "ports", offer_ports());
	sweep_shelf(supervisor->daemon.shelf, topologies);
	logs_sweep(supervisor->daemon.folder, topologies);
	for (size_t i = 0; i < supervisor->child_count; i++) {
		const struct child *child = &supervisor->children[i];
		if (topology_is_live(child->topology))
			logs_trim(supervisor->daemon.folder, child->topology, child->worker);
	}
}

static size_t reap_children(struct supervisor *supervisor)
{
	size_t running = 0;
	for (size_t i = 0; i < supervisor->child_count; i++) {
		child_reap(&supervisor->children[i], &supervisor->household);
		running += supervisor->children[i].pid != 0;
	}
	return running;
}

// Returns how long to wait for the next one. Without ZooKeeper, no worker starts.
static int64_t review(struct supervisor *supervisor)
{
	struct store *store = supervisor->daemon.store;
	reap_children(supervisor);
	json_t *topologies = NULL, *topology;
	if (store_refresh(store) && announce(supervisor))
		topologies = store_list(store, STORE_TOPOLOGIES);
	if (topologies == NULL)
		return REVIEW_PERIOD;

	int64_t now = boot_clock();
	const char *name;
	json_object_foreach(topologies, name, topology)
		if (text_is(topology, "phase", "running"))
			mark_wanted(supervisor, topology, now);
	int64_t wait = tend_children(supervisor, now);
	if (now >= supervisor->chores_at) {
		supervisor->chores_at = now + CHORE_PERIOD;
		do_chores(supervisor, topologies);
	}
	json_decref(topologies);
	return wait;
}

static void signal_children(const struct supervisor *supervisor, int signal)
{
	for (size_t i = 0; i < supervisor->child_count; i++)
		if (supervisor->children[i].pid != 0)
			kill(supervisor->children[i].pid, signal);
}

// Workers that outlast this die with the process.
static void stop_children(struct supervisor *supervisor)
{
	signal_children(supervisor, SIGTERM);
	for (int64_t deadline = boot_clock() + SHUTDOWN_TIME;
	     reap_children(supervisor) > 0 && boot_clock() < deadline &&
	     daemon_wait(&supervisor->daemon, REVIEW_PERIOD);)
		store_refresh(supervisor->daemon.store);
	for (size_t i = 0; i < supervisor->child_count; i++)
		child_free(&supervisor->children[i]);
	free(supervisor->children);
}

bool supervisor_check(const struct supervisor_options *options, char **error)
{
	for (size_t i = 0; i <= options->labels.count; i++) {
		const char *name =
			i < options->labels.count ? options->labels.items[i] : options->name;
		if (name != NULL && !is_plain_name(name))
			return set_error(error,
					 "\"%s\" is not 1 to 128 letters, digits and _-.:", name);
	}
	json_t *cpus = offer_cpus(options->cores, error);
	json_decref(cpus);
	return cpus != NULL;
}

static void serve(struct supervisor *supervisor, const struct supervisor_options *options,
		  json_t *cpus)
{
	const char *address = listener_address(supervisor->daemon.listener);
	supervisor->household = (struct household){ options, options->name ?: address,
						    supervisor->daemon.folder, cpus };
	supervisor->offer = json_pack("{ss sO so so}", "address", address, "cpus", cpus, "ports",
				      offer_ports(), "labels", json_texts(options->labels));
	listener_start(supervisor->daemon.listener, handle, &supervisor->daemon);
	say("supervisor %s listening on %s", supervisor->household.machine, address);
	while (daemon_wait(&supervisor->daemon, review(supervisor)))
		continue;
	stop_children(supervisor);
	json_decref(supervisor->offer);
}

bool supervisor_run(const struct supervisor_options *options, char **error)
{
	json_t *cpus = offer_cpus(options->cores, error);
	if (cpus == NULL)
		return false;
	struct supervisor supervisor = { 0 };
	bool opened = daemon_open(&supervisor.daemon, &options->daemon, "supervisor", error);
	if (opened)
		serve(&supervisor, options, cpus);
	daemon_close(&supervisor.daemon);
	json_decref(cpus);
	return opened;
}
