// SPDX-License-Identifier: BSD-3-Clause
// A supervisor: it offers its machine, and runs the workers that are assigned to it.
#include <signal.h>
#include <unistd.h>

#include "control/cluster/child.h"
#include "control/cluster/daemon.h"
#include "control/cluster/logs.h"
#include "control/cluster/offer.h"
#include "control/cluster/package.h"
#include "control/cluster/record.h"
#include "control/cluster/rendezvous.h"

#define REVIEW_PERIOD (500 * GALE_MILLISECOND)
#define HOUSEKEEPING_PERIOD (2 * GALE_SECOND)
// A worker that is no longer assigned ends by itself, after its drain. One that hangs is killed
// after this long.
#define KILL_AFTER (600 * GALE_SECOND)
#define SHUTDOWN_TIME (20 * GALE_SECOND)

struct supervisor {
	struct daemon daemon;
	const char *machine;
	json_t *offer; // the machine's record
	json_t *worker_config;
	bool name_taken;
	struct supervisor_child *children;
	size_t child_count;
	int64_t housekeeping_at;
};

static json_t *handle(struct listener_request *request, void *argument)
{
	const struct daemon *daemon = argument;
	if (text_is(request->message, "verb", "package"))
		return package_cache_serve(daemon->cache, request->message, &request->reply_blob);
	if (text_is(request->message, "verb", "read"))
		return logs_read(daemon->folder, request->message, &request->reply_blob);
	if (text_is(request->message, "verb", "identify"))
		return rendezvous_identify(request->message);
	return reply_refusal("a supervisor does not know that request");
}

// Returns true once the machine's record belongs to this session. A record with the same address is
// left from before a restart, since this process has now bound that address.
static bool announce(struct supervisor *supervisor)
{
	struct store *store = supervisor->daemon.store;
	const char *name = supervisor->machine;
	json_auto_t *record = store_get(store, STORE_MACHINES, name);
	bool mine = flag_at(record, "_mine");
	bool same_address = text_is(record, "address", text_at(supervisor->offer, "address"));
	bool taken = json_is_object(record) && !same_address;
	if (taken && !supervisor->name_taken)
		log_line("the supervisor at %s is also named %s; waiting for it to go",
			 text_at(record, "address"), name);
	supervisor->name_taken = taken;

	if (mine && !json_equal(json_object_get(record, "ports"),
				json_object_get(supervisor->offer, "ports")))
		record_amend(store, record, json_incref(supervisor->offer), NULL);
	else if (json_is_null(record) ||
		 (!mine && same_address && store_delete(store, record, NULL) == STORE_OK))
		mine = store_create(store, STORE_MACHINES, name, json_copy(supervisor->offer),
				    STORE_EPHEMERAL, NULL) == STORE_OK;
	return mine;
}

static struct supervisor_child *find_child(struct supervisor *supervisor, const json_t *topology,
					   unsigned worker)
{
	for (size_t i = 0; i < supervisor->child_count; i++) {
		struct supervisor_child *child = &supervisor->children[i];
		if (child->worker == worker &&
		    text_is(child->topology, "id", text_at(topology, "id")))
			return child;
	}
	const struct supervisor_child child = { .config = supervisor->worker_config,
						.worker = worker };
	GALE_APPEND(supervisor->children, supervisor->child_count, child);
	return &supervisor->children[supervisor->child_count - 1];
}

static void mark_assigned(struct supervisor *supervisor, json_t *topology, int64_t now)
{
	for (unsigned worker = 0; worker < topology_workers(topology); worker++) {
		if (!text_is(topology_slot(topology, worker), "machine", supervisor->machine))
			continue;
		struct supervisor_child *child = find_child(supervisor, topology, worker);
		json_decref(child->topology);
		child->topology = json_incref(topology);
		child->assigned_at = now;
	}
}

// Starts, kills or forgets each worker as needed. Returns the time until the next restart is due.
static int64_t manage_children(struct supervisor *supervisor, int64_t now)
{
	int64_t wait = REVIEW_PERIOD;
	for (size_t i = supervisor->child_count; i-- > 0;) {
		struct supervisor_child *child = &supervisor->children[i];
		if (child->pid != 0) {
			if (now - child->assigned_at > KILL_AFTER)
				kill(child->pid, SIGKILL);
		} else if (!child_report(child, supervisor->daemon.store)) {
			continue;
		} else if (child->assigned_at != now) {
			child_free(child);
			*child = supervisor->children[--supervisor->child_count];
		} else if (child->restart_at <= now) {
			child_start(child);
		} else if (child->restart_at - now < wait) {
			wait = child->restart_at - now;
		}
	}
	return wait;
}

static void housekeep(struct supervisor *supervisor, const json_t *topologies)
{
	json_object_set_new(supervisor->offer, "ports", offer_ports());
	package_cache_sweep(supervisor->daemon.cache, topologies);
	logs_sweep(supervisor->daemon.folder, topologies);
	for (size_t i = 0; i < supervisor->child_count; i++) {
		const struct supervisor_child *child = &supervisor->children[i];
		if (topology_is_live(child->topology))
			logs_trim(supervisor->daemon.folder, child->topology, child->worker);
	}
}

static size_t reap_children(struct supervisor *supervisor)
{
	size_t running = 0;
	for (size_t i = 0; i < supervisor->child_count; i++) {
		child_reap(&supervisor->children[i]);
		running += supervisor->children[i].pid != 0;
	}
	return running;
}

// Returns how long to wait for the next review. No worker starts while ZooKeeper is out of reach.
static int64_t review(struct supervisor *supervisor)
{
	struct store *store = supervisor->daemon.store;
	reap_children(supervisor);
	json_auto_t *topologies = NULL;
	if (store_refresh(store) && announce(supervisor))
		topologies = store_list(store, STORE_TOPOLOGIES);
	if (topologies == NULL)
		return REVIEW_PERIOD;

	int64_t now = boot_clock();
	const char *name;
	json_t *topology;
	json_object_foreach(topologies, name, topology)
		if (text_is(topology, "phase", "running"))
			mark_assigned(supervisor, topology, now);
	int64_t wait = manage_children(supervisor, now);
	if (now >= supervisor->housekeeping_at) {
		supervisor->housekeeping_at = now + HOUSEKEEPING_PERIOD;
		housekeep(supervisor, topologies);
	}
	return wait;
}

// Lets the workers drain, until a second signal or the deadline. The kernel sends any that remain
// another SIGTERM when this process ends.
static void stop_children(struct supervisor *supervisor)
{
	for (size_t i = 0; i < supervisor->child_count; i++)
		if (supervisor->children[i].pid != 0)
			kill(supervisor->children[i].pid, SIGTERM);
	const int64_t deadline = boot_clock() + SHUTDOWN_TIME;
	while (reap_children(supervisor) > 0 && boot_clock() < deadline && !mainloop_take_stop()) {
		mainloop_wait(REVIEW_PERIOD);
		store_refresh(supervisor->daemon.store);
	}
	for (size_t i = 0; i < supervisor->child_count; i++)
		child_free(&supervisor->children[i]);
	free(supervisor->children);
}

static void serve(struct supervisor *supervisor, const struct supervisor_options *options)
{
	const char *address = supervisor->daemon.listener->address;
	supervisor->machine = options->name ?: address;
	supervisor->offer =
		json_pack("{ss sO so so}", "address", address, "cpus", options->cpus, "ports",
			  offer_ports(), "labels", json_texts(options->labels));
	supervisor->worker_config = json_pack(
		"{ss ss sI ss si ss ss si sO}", "zookeeper", options->daemon.zookeeper, "key",
		options->daemon.key_file, "timeout", (json_int_t)options->daemon.session_timeout,
		"host", options->daemon.listen.host, "first_port", (int)options->first_port,
		"machine", supervisor->machine, "home", supervisor->daemon.folder, "supervisor",
		getpid(), "offered_cpus", options->cpus);
	listener_start(supervisor->daemon.listener, handle, &supervisor->daemon);
	log_line("supervisor %s listening on %s", supervisor->machine, address);
	while (!mainloop_take_stop())
		mainloop_wait(review(supervisor));
	stop_children(supervisor);
	json_decref(supervisor->worker_config);
	json_decref(supervisor->offer);
}

bool supervisor_run(const struct supervisor_options *options, char **error)
{
	struct supervisor supervisor = { 0 };
	bool opened = daemon_open(&supervisor.daemon, &options->daemon, "supervisor", error);
	if (opened)
		serve(&supervisor, options);
	daemon_close(&supervisor.daemon);
	return opened;
}
