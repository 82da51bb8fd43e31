// SPDX-License-Identifier: BSD-3-Clause
// Opens a cluster for the verbs, and finds the processes that can answer them.
#include <inttypes.h>

#include "control/cluster/client_private.h"
#include "dataplane/base/thread.h"

#define ZOOKEEPER_TIMEOUT (15 * GALE_SECOND)

void view_free(struct topology_view *view)
{
	json_decref(view->topology);
	json_decref(view->members);
	*view = (struct topology_view){ 0 };
}

static json_t *refuse_name(struct cluster_client *cluster, const char *name)
{
	json_auto_t *topologies = store_list(cluster->store, STORE_TOPOLOGIES);
	json_t *topology;
	gale_speller speller = { .typed = name };
	const char *known;
	json_object_foreach(topologies, known, topology)
		gale_speller_offer(&speller, known);
	return reply_failure("the cluster has no topology named \"%s\"%s", name, speller.hint);
}

json_t *view_read(struct cluster_client *cluster, const char *name, struct topology_view *view)
{
	for (int64_t deadline = boot_clock() + ZOOKEEPER_TIMEOUT; boot_clock() < deadline;
	     mainloop_wait(100 * GALE_MILLISECOND)) {
		view_free(view);
		if (!store_refresh(cluster->store))
			continue;
		view->topology = is_plain_name(name)
					 ? store_get(cluster->store, STORE_TOPOLOGIES, name)
					 : json_null();
		if (json_is_null(view->topology))
			return refuse_name(cluster, name);
		if (view->topology != NULL)
			view->members = topology_members(cluster->store, view->topology);
		if (view->members != NULL)
			return NULL;
	}
	return reply_retry("ZooKeeper is out of reach");
}

json_t *view_update(struct cluster_client *cluster, struct topology_view *view)
{
	json_auto_t *former = json_incref(view->topology);
	const char *name = text_at(former, "name");
	json_t *failure;
	while (flag_at(failure = view_read(cluster, name, view), "retry")) {
		fprintf(stderr, "%s; waiting for it\n", reply_error(failure));
		json_decref(failure);
	}
	if (failure == NULL && !text_is(view->topology, "id", text_at(former, "id")))
		return reply_failure("%s has ended, and another topology has taken its name", name);
	return failure;
}

bool view_is_over(const struct topology_view *view)
{
	return topology_has_ended(view->topology) && workers_in(view->members, NULL) == 0;
}

// Tells a worker that has crashed, or was lost with its machine, from one that has yet to start.
static bool is_down(const struct topology_view *view, unsigned worker)
{
	const json_t *lock = member_of(view->members, "worker", worker);
	const json_t *status = member_of(view->members, "status", worker);
	return view_worker_address(view, worker) == NULL &&
	       (member_of(view->members, "fault", worker) != NULL ||
		(status_is_current(view->topology, status) && text_is(status, "state", "running") &&
		 integer_at(status, "incarnation") != integer_at(lock, "_serial")));
}

const char *view_state(const struct topology_view *view)
{
	const json_t *topology = view->topology, *members = view->members;
	if (!text_is(topology, "phase", "running"))
		return topology_has_ended(topology) && !view_is_over(view)
			       ? "stopping"
			       : text_at(topology, "phase");
	if (workers_in(members, NULL) - workers_in(members, "starting") ==
	    topology_workers(topology))
		return flag_at(topology, "active") ? "active" : "inactive";
	bool degraded = json_object_get(topology, "note") != NULL;
	for (unsigned i = 0; i < topology_workers(topology); i++)
		degraded |= is_down(view, i);
	return degraded ? "degraded" : "starting";
}

const char *view_worker_address(const struct topology_view *view, unsigned worker)
{
	const json_t *lock = member_of(view->members, "worker", worker);
	return lock == NULL || text_is(lock, "state", "starting") ? NULL : text_at(lock, "address");
}

json_t *check_not_failed(const json_t *topology)
{
	if (!text_is(topology, "phase", "failed"))
		return NULL;
	return reply_failure("%s has failed: %s", text_at(topology, "name"),
			     text_at(topology, "note"));
}

static bool all_have_drained(const struct topology_view *view)
{
	bool all = true;
	for (unsigned i = 0; i < topology_workers(view->topology); i++) {
		const json_t *status = member_of(view->members, "status", i);
		all &= status_is_current(view->topology, status) &&
		       text_is(status, "state", "drained");
	}
	return all;
}

static char *describe_setback(const struct topology_view *view, struct cluster_loss loss)
{
	const bool unsaved = topology_has_ended(view->topology) && !all_have_drained(view);
	if (loss.workers == 0 || !(unsaved || loss.may_skip))
		return NULL;
	return gale_sprintf("%" PRId64 " worker%s ended without draining%s%s", loss.workers,
			    loss.workers == 1 ? "" : "s",
			    unsaved ? ", so the next run goes on from an earlier checkpoint" : "",
			    loss.may_skip ? ", and a spout cannot go back to a checkpoint" : "");
}

json_t *check_losses(struct cluster_client *cluster, const struct topology_view *view,
		     struct cluster_loss before, const char *outcome)
{
	const json_t *topology = view->topology;
	struct cluster_loss since;
	if (!loss_count(cluster->store, topology, &since))
		return reply_failure("ZooKeeper is out of reach");
	since.workers -= before.workers;
	since.tuples -= before.tuples;
	GALE_AUTO_FREE char *loss = topology_state(topology) != NULL ? describe_setback(view, since)
								     : loss_describe(since);
	if (loss == NULL)
		return NULL;
	return reply_failure("%s %s: %s; see gale logs", text_at(topology, "name"), outcome, loss);
}

struct worker_call {
	const struct cluster_key *key;
	const char *address;
	const json_t *request;
	json_t *reply;
	pthread_t thread;
};

static void *run_call(void *argument)
{
	struct worker_call *call = argument;
	call->reply = channel_ask(call->key, call->address, call->request, NULL, NULL);
	return NULL;
}

json_t *cluster_ask_workers(struct cluster_client *cluster, const struct topology_view *view,
			    const json_t *request)
{
	enum { AT_ONCE = 64 };
	json_t *replies = json_array();
	for (unsigned first = 0, workers = topology_workers(view->topology); first < workers;
	     first += AT_ONCE) {
		struct worker_call calls[AT_ONCE];
		unsigned count = workers - first < AT_ONCE ? workers - first : AT_ONCE;
		for (unsigned i = 0; i < count; i++) {
			calls[i] = (struct worker_call){ &cluster->key,
							 view_worker_address(view, first + i),
							 request };
			if (calls[i].address != NULL)
				exit_on_error(thread_start(&calls[i].thread, "gale-ask", NULL,
							   run_call, &calls[i]),
					      "start a thread");
		}
		for (unsigned i = 0; i < count; i++) {
			if (calls[i].address != NULL)
				pthread_join(calls[i].thread, NULL);
			json_array_append_new(replies, calls[i].reply ?: json_null());
		}
	}
	return replies;
}

static json_t *call(struct client *client, const json_t *request)
{
	static const struct {
		const char *name;
		cluster_verb *run;
		bool after_end;
	} verbs[] = {
		{ "stats", query_stats, .after_end = true },
		{ "peek", query_peek },
		{ "results", query_results },
		{ "kill", command_kill, .after_end = true },
		{ "activate", command_activate },
		{ "deactivate", command_activate },
		{ "rebalance", command_rebalance },
		{ "reload", command_reload },
		{ "pin", command_pin },
	};
	struct cluster_client *cluster = (struct cluster_client *)client;
	if (text_is(request, "verb", "list"))
		return query_list(cluster, request);
	for (size_t i = 0; i < GALE_COUNT(verbs); i++) {
		if (!text_is(request, "verb", verbs[i].name))
			continue;
		AUTO_VIEW struct topology_view view = { 0 };
		json_t *failure = view_read(cluster, text_at(request, "name"), &view);
		if (failure != NULL)
			return failure;
		if (!verbs[i].after_end && topology_has_ended(view.topology))
			return reply_failure("%s has ended", text_at(request, "name"));
		// A worker checks the id, in case another topology has taken over its address.
		json_auto_t *with_id = json_deep_copy(request);
		json_object_set(with_id, "id", json_object_get(view.topology, "id"));
		return verbs[i].run(cluster, &view, with_id);
	}
	return reply_refusal("%s is for a topology on one machine", text_at(request, "verb"));
}

static void close_client(struct client *client)
{
	store_close(((struct cluster_client *)client)->store);
	free(client);
}

struct client *cluster_connect(const char *hosts, const char *key_file, char **error)
{
	mainloop_init(false);
	struct cluster_client *cluster = gale_alloc(1, sizeof(*cluster));
	cluster->client = (struct client){ call, close_client };
	if (key_load(key_file, &cluster->key, error))
		cluster->store =
			store_open(hosts, &cluster->key, STORE_DEFAULT_TIMEOUT, false, error);
	if (cluster->store != NULL)
		return &cluster->client;
	free(cluster);
	return NULL;
}
