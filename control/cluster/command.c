// SPDX-License-Identifier: BSD-3-Clause
// The requests that change a cluster. Only those that need scheduling go through nimbus; the rest
// are written to ZooKeeper, where the workers see them. Each returns once it has taken effect.
#include <errno.h>

#include "control/cluster/client_private.h"
#include "control/cluster/package.h"
#include "control/cluster/submission.h"
#include "control/cluster/upgrade.h"
#include "control/topology/topology.h"

#define ELECTION_TIME (20 * GALE_SECOND)
#define COMMAND_TIMEOUT (90 * GALE_SECOND)
#define STEP (100 * GALE_MILLISECOND)

// Retries for long enough that another leader can be elected. A request's id lets nimbus recognise
// it when it is sent again.
static json_t *ask_leader(struct cluster_client *cluster, const json_t *request,
			  const gale_buffer *package)
{
	struct store *store = cluster->store;
	for (int64_t deadline = boot_clock() + ELECTION_TIME;; mainloop_wait(STEP)) {
		json_auto_t *nimbuses =
			store_refresh(store) ? store_list(store, STORE_NIMBUS) : NULL;
		const char *address = text_at(leader_among(nimbuses), "address");
		json_auto_t *reply =
			*address ? channel_ask(&cluster->key, address, request, package, NULL)
				 : reply_retry("no nimbus is running");
		if (!(flag_at(reply, "retry") || flag_at(reply, "unreachable")) ||
		    boot_clock() >= deadline)
			return json_incref(reply);
	}
}

// Returns a command's reply, or NULL while it has not taken effect. `before` is the topology's
// record from before the command, if there was one.
typedef json_t *outcome(const struct topology_view *now, const json_t *before);

// Leaves the last view in `now`.
static json_t *await(struct cluster_client *cluster, const char *name, const json_t *before,
		     outcome *check, struct topology_view *now)
{
	for (int64_t began = boot_clock();; mainloop_wait(STEP)) {
		json_t *reply = view_read(cluster, name, now) ?: check(now, before);
		if (reply != NULL)
			return reply;
		if (boot_clock() - began > COMMAND_TIMEOUT)
			return reply_failure("%s is still %s; see gale stats and gale logs", name,
					     view_state(now));
	}
}

// Waits for a command that drains the workers, and fails if that lost anything.
static json_t *await_drain(struct cluster_client *cluster, const json_t *before,
			   struct cluster_loss lost_before, outcome *check, const char *done)
{
	AUTO_VIEW struct topology_view now = { 0 };
	json_auto_t *reply = await(cluster, text_at(before, "name"), before, check, &now);
	// Without state, the results of finite input do not depend on a drain: they are made
	// again, or are partial.
	if (reply_error(reply) != NULL || !topology_resumes(before) ||
	    !text_is(now.topology, "id", text_at(before, "id")))
		return json_incref(reply);
	return check_losses(cluster, &now, lost_before, done) ?: json_incref(reply);
}

// Whether every worker of the present generation runs, or ran before the topology ended.
static bool all_have_run(const struct topology_view *view)
{
	const json_t *topology = view->topology;
	bool all = !text_is(topology, "phase", "rebalancing");
	for (unsigned i = 0; i < topology_workers(topology); i++)
		all &= topology_has_ended(topology)
			       ? status_is_current(topology, member_of(view->members, "status", i))
			       : view_worker_address(view, i) != NULL;
	return all;
}

// Returns the first worker that has failed in the present generation, or -1.
static int first_fault(const struct topology_view *view)
{
	for (unsigned i = 0; i < topology_workers(view->topology); i++)
		if (status_is_current(view->topology, member_of(view->members, "fault", i)))
			return (int)i;
	return -1;
}

static json_t *has_started(const struct topology_view *now, const json_t *before)
{
	(void)before;
	const json_t *topology = now->topology;
	const char *name = text_at(topology, "name");
	if (text_is(topology, "phase", "failed"))
		return check_not_failed(topology);
	if (all_have_run(now) || text_is(topology, "phase", "finished"))
		return json_incref(now->topology);
	if (topology_has_ended(topology))
		return reply_failure("%s was killed before all its workers had started", name);
	const int worker = first_fault(now);
	if (worker < 0 || !topology_is_live(topology))
		return NULL;
	return reply_failure("worker %d could not start, and is tried again until gale kill %s: %s",
			     worker, name,
			     text_at(member_of(now->members, "fault", worker), "error"));
}

static bool is_same_generation(const json_t *topology, const json_t *before)
{
	return integer_at(topology, "generation") == integer_at(before, "generation");
}

static json_t *has_been_replaced(const struct topology_view *now, const json_t *before)
{
	if (!text_is(now->topology, "id", text_at(before, "id")))
		return reply_failure("another topology has taken the name %s",
				     text_at(before, "name"));
	if (!is_same_generation(now->topology, before))
		return has_started(now, before);
	if (!view_is_over(now))
		return NULL;
	return check_not_failed(now->topology)
		       ?: reply_failure("%s ended before it had been replaced",
					text_at(before, "name"));
}

static json_t *is_rebalanced(const struct topology_view *now, const json_t *before)
{
	const json_t *topology = now->topology;
	const char *name = text_at(topology, "name");
	const bool same = text_is(topology, "id", text_at(before, "id"));
	if (same && !is_same_generation(topology, before) && all_have_run(now)) {
		if (integer_at(topology, "short") > 0)
			return reply_failure("%s has been rebalanced, but a machine was lost, and "
					     "there is room for only %u of its workers",
					     name, topology_workers(topology));
		return check_not_failed(topology)
			       ?: json_pack("{si}", "workers", topology_workers(topology));
	}
	if (same && !topology_has_ended(topology))
		return NULL;
	return check_not_failed(topology)
		       ?: reply_failure("%s ended before it had been rebalanced", name);
}

static json_t *is_over(const struct topology_view *now, const json_t *before)
{
	if (!text_is(now->topology, "id", text_at(before, "id")))
		return json_object();
	return view_is_over(now) ? check_not_failed(now->topology) ?: json_object() : NULL;
}

// The other nimbuses get their copies first, so that the package survives the loss of the leader.
static void share_package(struct cluster_client *cluster, const gale_buffer *package)
{
	json_auto_t *nimbuses = store_list(cluster->store, STORE_NIMBUS);
	json_auto_t *request = json_pack("{ss}", "verb", "keep");
	const char *name;
	json_t *nimbus;
	json_object_foreach(nimbuses, name, nimbus)
		if (nimbus != leader_among(nimbuses))
			json_decref(channel_ask(&cluster->key, text_at(nimbus, "address"), request,
						package, NULL));
}

// Asks for a new generation of the topology. `package` is NULL to keep the present one.
static json_t *ask_for_change(struct cluster_client *cluster, const json_t *topology,
			      const json_t *plan, const gale_buffer *package)
{
	char checksum[DIGEST_TEXT_SIZE];
	if (package != NULL)
		package_checksum(package, checksum);
	json_auto_t *change =
		json_pack("{ss ss ss sO so sO ss*}", "verb", "rebalance", "name",
			  text_at(topology, "name"), "id", text_at(topology, "id"), "generation",
			  json_object_get(topology, "generation"), "change", random_id(), "plan",
			  plan, "package", package != NULL ? checksum : NULL);
	return ask_leader(cluster, change, package);
}

static json_t *ask_for_topology(struct cluster_client *cluster, const char *name,
				const json_t *plan, const gale_buffer *package)
{
	char checksum[DIGEST_TEXT_SIZE];
	package_checksum(package, checksum);
	json_auto_t *request = json_pack("{ss ss so ss sO}", "verb", "submit", "name", name, "id",
					 random_id(), "package", checksum, "plan", plan);
	return ask_leader(cluster, request, package);
}

// Starts a package in place of the topology `running`, or as a new one if that is NULL. Once nimbus
// has agreed, it leaves the last view in `now`.
static json_t *deploy(struct cluster_client *cluster, const char *name, const json_t *running,
		      const json_t *plan, const gale_buffer *package, struct topology_view *now)
{
	share_package(cluster, package);
	json_auto_t *reply = running != NULL ? ask_for_change(cluster, running, plan, package)
					     : ask_for_topology(cluster, name, plan, package);
	if (reply_error(reply) != NULL)
		return json_incref(reply);
	store_sync(cluster->store);
	return await(cluster, name, running, running != NULL ? has_been_replaced : has_started,
		     now);
}

// Returns why the generation that followed `before` could not start, or NULL.
static const char *start_error(const struct topology_view *now, const json_t *before)
{
	const json_t *topology = now->topology;
	if (!text_is(topology, "id", text_at(before, "id")) ||
	    is_same_generation(topology, before) || all_have_run(now))
		return NULL;
	if (text_is(topology, "phase", "failed"))
		return text_at(topology, "note");
	const int worker = topology_has_ended(topology) ? -1 : first_fault(now);
	return worker < 0 ? NULL : text_at(member_of(now->members, "fault", worker), "error");
}

// The new version reads nothing until all its workers have restored their state. So if one cannot
// start, the state is as the old version left it, and that is started again.
static json_t *replace(struct cluster_client *cluster, const struct topology_view *old,
		       const json_t *plan, const gale_buffer *package)
{
	const json_t *running = old->topology;
	const char *name = text_at(running, "name");
	json_auto_t *sources = package_sources(cluster->store, running);
	GALE_AUTO_BUFFER gale_buffer old_package = { 0 };
	GALE_AUTO_FREE char *error = NULL;
	if (!package_fetch(&cluster->key, sources, text_at(running, "package"), &old_package,
			   &error))
		return reply_failure("%s; kill %s first, and submit again", error, name);

	struct cluster_loss lost;
	if (!loss_count(cluster->store, running, &lost))
		return reply_failure("ZooKeeper is out of reach");
	AUTO_VIEW struct topology_view now = { 0 }, after = { 0 };
	json_auto_t *reply = deploy(cluster, name, running, plan, package, &now);
	if (reply_error(reply) == NULL)
		return check_losses(cluster, &now, lost,
				    "has been replaced, but its drain was not clean")
			       ?: json_incref(reply);
	if (text_is(now.topology, "phase", "finished") && is_same_generation(now.topology, running))
		return deploy(cluster, name, NULL, plan, package, &after);
	const char *cause = start_error(&now, running);
	if (cause == NULL)
		return json_incref(reply);
	json_auto_t *undone =
		deploy(cluster, name, topology_has_ended(now.topology) ? NULL : now.topology,
		       json_object_get(running, "plan"), &old_package, &after);
	if (reply_error(undone) != NULL)
		return reply_failure(
			"the new version could not start (%s), nor could the old one: %s", cause,
			reply_error(undone));
	return reply_failure("the new version could not start, so the old one runs again: %s",
			     cause);
}

static json_t *check_upgrade(struct cluster_client *cluster, const struct topology_view *old,
			     gale_topology *topology)
{
	json_auto_t *request =
		json_pack("{ss ss}", "verb", "stores", "id", text_at(old->topology, "id"));
	json_auto_t *replies = cluster_ask_workers(cluster, old, request);
	GALE_AUTO_FREE char *misfit = upgrade_check(topology, replies);
	return misfit != NULL ? reply_failure("%s. The running version is left as it is", misfit)
			      : NULL;
}

json_t *cluster_submit(struct client *client, gale_topology *topology, const json_t *plan,
		       const gale_buffer *package)
{
	struct cluster_client *cluster = (struct cluster_client *)client;
	const char *name = topology->graph.name;
	AUTO_VIEW struct topology_view old = { 0 }, now = { 0 };
	json_auto_t *unknown = view_read(cluster, name, &old);
	if (flag_at(unknown, "retry"))
		return json_incref(unknown);
	if (unknown != NULL || topology_has_ended(old.topology) ||
	    !topology_has_state_of(old.topology, plan))
		return deploy(cluster, name, NULL, plan, package, &now);
	return check_upgrade(cluster, &old, topology) ?: replace(cluster, &old, plan, package);
}

json_t *command_reload(struct cluster_client *cluster, const struct topology_view *view,
		       const json_t *request)
{
	json_auto_t *replies = cluster_ask_workers(cluster, view, request);
	size_t i;
	json_t *reply;
	json_array_foreach(replies, i, reply)
		if (reply_error(reply) != NULL)
			return json_incref(reply);
	return json_object();
}

json_t *command_activate(struct cluster_client *cluster, const struct topology_view *view,
			 const json_t *request)
{
	if (!topology_amend(cluster->store, view->topology,
			    json_pack("{sb}", "active", text_is(request, "verb", "activate"))))
		return reply_failure("ZooKeeper is out of reach");
	// The workers would soon see the record, but the change must hold when the command returns.
	json_decref(cluster_ask_workers(cluster, view, request));
	return json_object();
}

json_t *command_kill(struct cluster_client *cluster, const struct topology_view *view,
		     const json_t *request)
{
	(void)request;
	const json_t *topology = view->topology;
	struct cluster_loss lost;
	if (!loss_count(cluster->store, topology, &lost))
		return reply_failure("ZooKeeper is out of reach");
	json_t *changes = json_pack("{ss sn}", "phase", "killed", "next");
	// Killing a failed topology takes it off the list.
	bool written = text_is(topology, "phase", "failed")
			       ? record_amend(cluster->store, topology, changes, NULL) == STORE_OK
			       : topology_amend(cluster->store, topology, changes);
	return written ? await_drain(cluster, topology, lost, is_over,
				     "has been killed, but its drain was not clean")
		       : reply_failure("ZooKeeper is out of reach");
}

json_t *command_pin(struct cluster_client *cluster, const struct topology_view *view,
		    const json_t *request)
{
	const char *task = text_at(request, "task");
	GALE_AUTO_FREE char *name = gale_sprintf("%s%s", task, strchr(task, ':') ? "" : ":0");
	json_auto_t *tasks = topology_tasks(view->topology);
	if (member(tasks, name) == NULL)
		return reply_refusal("there is no task %s", task);
	const int worker = (int)integer_at(tasks, name);
	const char *address = view_worker_address(view, worker);
	return address != NULL ? channel_ask(&cluster->key, address, request, NULL, NULL)
			       : reply_failure("worker %d is not running", worker);
}

// Updates the plan by loading the package here, because only the topology's own code knows what
// follows from a change, and nimbus never runs that code. Returns NULL, or a failed reply.
static json_t *replan(struct cluster_client *cluster, const json_t *topology, json_t *plan,
		      const char *folder)
{
	json_auto_t *sources = package_sources(cluster->store, topology), *manifest = NULL;
	GALE_AUTO_BUFFER gale_buffer package = { 0 };
	GALE_AUTO_FREE char *error = NULL;
	if (package_fetch(&cluster->key, sources, text_at(topology, "package"), &package, &error))
		manifest = package_unpack(&package, folder, &error);
	if (manifest == NULL)
		return reply_failure("%s", error);
	gale_topology *loaded = submission_reload(manifest, folder, plan, NULL);
	json_t *refusal = gale_error(loaded) ? reply_refusal("%s", gale_error(loaded)) : NULL;
	if (refusal == NULL)
		submission_describe(loaded, plan);
	gale_topology_free(loaded);
	return refusal;
}

json_t *command_rebalance(struct cluster_client *cluster, const struct topology_view *view,
			  const json_t *request)
{
	const json_t *topology = view->topology;
	json_auto_t *plan = json_deep_copy(json_object_get(topology, "plan"));
	json_object_set(plan, "workers", json_object_get(request, "workers"));
	json_object_set(json_object_get(plan, "parallelism"), text_at(request, "component"),
			json_object_get(request, "parallelism"));

	GALE_AUTO_FREE char *folder = gale_sprintf("%s/gale-XXXXXX", getenv("TMPDIR") ?: P_tmpdir);
	if (mkdtemp(folder) == NULL)
		return reply_failure("cannot make %s: %s", folder, strerror(errno));
	GALE_AUTO_FREE char *files = gale_sprintf("%s/files", folder);
	json_t *failure = replan(cluster, topology, plan, files);
	gale_remove_tree(folder);
	if (failure != NULL)
		return failure;

	struct cluster_loss lost;
	if (!loss_count(cluster->store, topology, &lost))
		return reply_failure("ZooKeeper is out of reach");
	json_auto_t *reply = ask_for_change(cluster, topology, plan, NULL);
	if (reply_error(reply) != NULL)
		return json_incref(reply);
	return await_drain(cluster, topology, lost, is_rebalanced,
			   "has been rebalanced, but its drain was not clean");
}
