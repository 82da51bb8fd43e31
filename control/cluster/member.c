// SPDX-License-Identifier: BSD-3-Clause
// Takes a worker's lock, fetches its package and starts its share of the topology.
#include "control/cluster/member.h"

#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "control/cluster/logs.h"
#include "control/cluster/package.h"
#include "control/cluster/rendezvous.h"
#include "control/cluster/submission.h"
#include "control/cluster/upgrade.h"
#include "control/observe/observer.h"
#include "control/run/run.h"

enum { PORTS_TO_TRY = 100 };

// Whether the record gives this worker the tasks that it was started for.
static bool is_assigned(const struct cluster_member *member, const json_t *topology)
{
	const json_t *slot = topology_slot(topology, member->number);
	return text_is(topology, "id", text_at(member->config, "id")) &&
	       integer_at(topology, "generation") == integer_at(member->config, "generation") &&
	       text_is(slot, "machine", text_at(member->config, "machine")) &&
	       (member->assignment == NULL ||
		json_equal(slot, topology_slot(member->assignment, member->number)));
}

bool member_read(const struct cluster_member *member, json_t **topology, json_t **members)
{
	if (!store_refresh(member->store))
		return false;
	*members = topology_members(member->store, member->assignment);
	*topology = store_get(member->store, STORE_TOPOLOGIES, text_at(member->config, "name"));
	return *members != NULL && *topology != NULL;
}

bool member_is_current(const struct cluster_member *member, const json_t *topology,
		       const json_t *members)
{
	return is_assigned(member, topology) &&
	       flag_at(member_of(members, "worker", member->number), "_mine");
}

static bool join(struct cluster_member *member, char **error)
{
	const json_t *config = member->config;
	if (!key_load(text_at(config, "key"), &member->key, error))
		return false;
	gale_address address = { .port = integer_at(config, "first_port") };
	snprintf(address.host, sizeof(address.host), "%s", text_at(config, "host"));
	for (int tries = address.port != 0 ? PORTS_TO_TRY : 1;
	     member->listener == NULL && tries-- > 0; address.port++) {
		snprintf(address.text, sizeof(address.text), "%s:%u", address.host, address.port);
		member->listener = listener_open(&member->key, &address, error);
	}
	if (member->listener != NULL)
		member->store = store_open(text_at(config, "zookeeper"), &member->key,
					   integer_at(config, "timeout"), false, error);
	if (member->store != NULL)
		store_hold_lease(member->store);
	return member->store != NULL;
}

// The write is fenced by the topology's record, so an outdated assignment cannot start a worker.
static void try_lock(struct cluster_member *member, json_t *topology)
{
	json_auto_t *members = topology_members(member->store, topology);
	const json_t *lock = member_of(members, "worker", member->number);
	if (members != NULL && lock == NULL) {
		json_t *own = json_pack("{ss ss si ss}", "address", member->listener->address,
					"machine", text_at(member->config, "machine"), "pid",
					getpid(), "state", "starting");
		member_create(member->store, topology, "worker", member->number, own,
			      STORE_EPHEMERAL);
	} else if (flag_at(lock, "_mine")) {
		member->incarnation = integer_at(lock, "_serial");
		member->assignment = json_incref(topology);
	}
}

// Waits until the previous holder of the lock has gone. Returns false if this worker is told to
// stop or loses its assignment meanwhile.
static bool take_lock(struct cluster_member *member)
{
	for (; !mainloop_take_stop(); mainloop_wait(100 * GALE_MILLISECOND)) {
		json_auto_t *topology = NULL;
		if (store_refresh(member->store))
			topology = store_get(member->store, STORE_TOPOLOGIES,
					     text_at(member->config, "name"));
		if (topology == NULL)
			continue;
		if (!is_assigned(member, topology) || !text_is(topology, "phase", "running"))
			break;
		try_lock(member, topology);
		if (member->assignment != NULL)
			return true;
	}
	return false;
}

static char *own_path(const struct cluster_member *member, const char *file)
{
	return worker_path(text_at(member->config, "home"), member->config, member->number, file);
}

void member_write_file(const struct cluster_member *member, const char *file, const char *text)
{
	GALE_AUTO_FREE char *path = own_path(member, file), *error = NULL;
	if (!write_file(path, text, strlen(text), &error))
		log_line("%s", error);
}

static json_t *unpack(struct cluster_member *member, const char *folder, char **error)
{
	const char *checksum = text_at(member->assignment, "package");
	GALE_AUTO_FREE char *cache = gale_sprintf("%s/packages", text_at(member->config, "home"));
	GALE_AUTO_BUFFER gale_buffer package = { 0 };
	if (!package_cache_get(cache, checksum, &package, error)) {
		json_auto_t *sources = package_sources(member->store, member->assignment);
		if (!package_fetch(&member->key, sources, checksum, &package, error) ||
		    !package_cache_put(cache, &package, error))
			return NULL;
	}
	return package_unpack(&package, folder, error);
}

static bool load(struct cluster_member *member, char **error)
{
	GALE_AUTO_FREE char *folder = own_path(member, WORKER_FILES);
	json_auto_t *manifest = unpack(member, folder, error);
	if (manifest == NULL)
		return false;
	// Inputs are not packaged, and a relative path starts from where `gale submit` ran.
	if (chdir(text_at(manifest, "folder")) != 0 && chdir(folder) != 0)
		return set_error(error, "cannot enter %s: %s", folder, strerror(errno));
	member->topology = submission_reload(
		manifest, folder, json_object_get(member->assignment, "plan"),
		json_object_get(topology_slot(member->assignment, member->number), "cpus"));
	return true;
}

// The assignment lists tasks by component, in the graph's order.
static bool read_share(struct cluster_member *member)
{
	const struct graph *graph = &member->topology->graph;
	const json_t *planned =
		json_object_get(json_object_get(member->assignment, "plan"), "components");
	const json_t *workers = json_object_get(member->assignment, "tasks");
	member->worker_of = gale_alloc(graph->task_count + 1, sizeof(*member->worker_of));
	for (unsigned i = 0, listed = 0; i < graph->component_count; i++) {
		const struct component *component = graph->components[i];
		const json_t *plan = json_array_get(planned, i);
		if (!text_is(plan, "name", component->name) ||
		    integer_at(plan, "tasks") != component->tasks.count)
			return topology_refuse(
				member->topology, NULL,
				"%s has %u tasks here, and had %lld where it was submitted",
				component->name, component->tasks.count, integer_at(plan, "tasks"));
		for (unsigned k = 0; k < component->tasks.count; k++)
			member->worker_of[component->tasks.first + k] =
				json_integer_value(json_array_get(workers, listed++));
	}
	return true;
}

json_t *member_ask(struct cluster_member *member, const json_t *request)
{
	json_t *reply = observer_handle(member->worker->observer, request);
	if (text_is(request, "verb", "stats") && reply_error(reply) == NULL)
		json_object_set_new(reply, "links", mesh_statistics(member->mesh));
	return reply;
}

static json_t *handle(struct listener_request *request, void *argument)
{
	struct cluster_member *member = argument;
	if (text_is(request->message, "verb", "link"))
		return mesh_accept(member->mesh, request);
	if (!text_is(request->message, "id", text_at(member->config, "id")))
		return reply_failure("another topology has that worker's address now");
	if (text_is(request->message, "verb", "stores"))
		return upgrade_list_stores(member->worker);
	return member_ask(member, request->message);
}

static void set_peers(struct cluster_member *member)
{
	size_t i;
	json_t *peer;
	json_array_foreach(json_object_get(member->start, "workers"), i, peer)
		if (i != member->number)
			mesh_set_peer(member->mesh, i, integer_at(peer, "incarnation"),
				      text_at(peer, "address"));
}

// Returns false with the cause in gale_error.
static bool launch(struct cluster_member *member)
{
	if (gale_error(member->topology) != NULL || !read_share(member))
		return false;
	struct share share = { member->worker_of, member->number, (unsigned)member->incarnation };
	GALE_AUTO_FREE char *run = gale_sprintf("%s/%lld", text_at(member->config, "id"),
						integer_at(member->config, "generation"));
	member->mesh = mesh_new(&member->key, run, topology_workers(member->assignment),
				topology_is_live(member->assignment), member->incarnation, &share);
	member->worker = worker_create(member->topology, &share);
	if (member->worker == NULL)
		return false;
	struct checkpoints *checkpoints = member->worker->checkpoints;
	if (checkpoints != NULL) {
		checkpoints->source.open = rendezvous;
		checkpoints->source.context = member;
	}
	atomic_store(&member->worker->engine.active,
		     flag_at(member->assignment, "active") && checkpoints == NULL);
	if (!worker_launch(member->worker))
		return false;
	prctl(PR_SET_PDEATHSIG, SIGTERM); // again, as the `user` setting clears it
	set_peers(member);
	mesh_start(member->mesh, &member->worker->engine,
		   checkpoints != NULL ? &checkpoints->team : NULL);
	listener_start(member->listener, handle, member);
	return true;
}

// The link and I/O threads may also use CPUs that the supervisor does not offer, but never those of
// another worker.
static void keep_to_own_cpus(const struct cluster_member *member)
{
	cpu_set_t allowed;
	sched_getaffinity(0, sizeof(allowed), &allowed);
	size_t i;
	json_t *cpu;
	json_array_foreach(json_object_get(member->config, "offered_cpus"), i, cpu)
		CPU_CLR(json_integer_value(cpu), &allowed);
	json_array_foreach(
		json_object_get(topology_slot(member->assignment, member->number), "cpus"), i, cpu)
		CPU_SET(json_integer_value(cpu), &allowed);
	sched_setaffinity(0, sizeof(allowed), &allowed);
}

static bool work(struct cluster_member *member, char **error)
{
	if (!join(member, error))
		return false;
	if (!take_lock(member))
		return true;
	log_line("worker %u of %s starts on %s", member->number, text_at(member->config, "name"),
		 text_at(member->config, "machine"));
	keep_to_own_cpus(member);
	// If this worker crashes, its predecessor's last figures must not pass for its own.
	GALE_AUTO_FREE char *statistics = own_path(member, WORKER_STATISTICS);
	unlink(statistics);
	if (!topology_resumes(member->assignment) && ftruncate(STDOUT_FILENO, 0) != 0)
		return set_error(error, "cannot empty the output of an earlier run");
	member->had_output = lseek(STDOUT_FILENO, 0, SEEK_END) > 0;
	if (!load(member, error))
		return false;
	if (launch(member))
		member_follow(member);
	if (member->succeeded || member->halted)
		return true;
	set_error(error, "%s", gale_error(member->topology));
	// The same input would fail the same way.
	if (!topology_is_live(member->assignment))
		topology_fail(member->store, member->assignment, member->number, *error);
	return false;
}

// The store is closed last, so that the lock is held until no task runs any more.
static void release(struct cluster_member *member)
{
	listener_close(member->listener);
	mesh_free(member->mesh);
	if (member->worker != NULL)
		gale_worker_free(member->worker);
	if (member->topology != NULL)
		gale_topology_free(member->topology);
	store_close(member->store);
	free(member->worker_of);
	json_decref(member->start);
	json_decref(member->assignment);
}

int member_run(const char *text)
{
	json_auto_t *config = json_loads(text, 0, NULL);
	struct cluster_member member = { .config = config, .number = integer_at(config, "worker") };
	mainloop_init(true);
	prctl(PR_SET_PDEATHSIG, SIGTERM);
	if (getppid() != integer_at(config, "supervisor")) {
		log_line("only a supervisor starts a worker");
		return EXIT_FAILURE;
	}

	GALE_AUTO_FREE char *error = NULL;
	bool succeeded = work(&member, &error);
	if (!succeeded) {
		log_line("%s", error);
		member_write_file(&member, WORKER_ERROR, error);
	}
	release(&member);
	return succeeded ? EXIT_SUCCESS : EXIT_FAILURE;
}
