// SPDX-License-Identifier: BSD-3-Clause
// The store's ZooKeeper session: opening it, replacing it, and a worker's lease on it.
#include "control/cluster/session.h"

#include <errno.h>
#include <signal.h>
#include <unistd.h>

#include "dataplane/base/thread.h"

#define CONNECT_TIME (10 * GALE_SECOND)
#define LEASE_STEP (50 * GALE_MILLISECOND)

static void on_event(zhandle_t *handle, int type, int state, const char *path, void *context)
{
	(void)handle, (void)state;
	struct store *store = context;
	pthread_mutex_lock(&store->lock);
	json_object_set_new(store->changed, type == ZOO_SESSION_EVENT ? "" : path, json_true());
	pthread_mutex_unlock(&store->lock);
	mainloop_wake();
}

static void begin_session(struct store *store)
{
	if (store->handle != NULL)
		zookeeper_close(store->handle);
	store->logged_in = false;
	store->verified_at = 0;
	store->seen_at = boot_clock();
	store->handle = zookeeper_init(store->hosts, on_event,
				       (int)(store->timeout / GALE_MILLISECOND), NULL, store, 0);
}

// ZooKeeper's client refuses credentials between two attempts to connect. Once it has accepted
// them, it sends them again on every later connection.
static int log_in(struct store *store)
{
	char login[sizeof("gale:") + DIGEST_TEXT_SIZE] = "gale:";
	to_hex(store->key->zookeeper, KEY_SIZE, login + strlen(login));
	int code = store->logged_in ? ZOK
				    : zoo_add_auth(store->handle, "digest", login,
						   (int)strlen(login), NULL, NULL);
	store->logged_in = code == ZOK;
	return store->logged_in ? store_verify(store) : ZCONNECTIONLOSS;
}

static void forget_changes(struct store *store)
{
	pthread_mutex_lock(&store->lock);
	json_auto_t *changed = store->changed;
	store->changed = json_object();
	pthread_mutex_unlock(&store->lock);

	const char *path;
	json_t *unused;
	json_object_foreach(changed, path, unused)
		store_forget(store, path);
	if (json_object_get(changed, "") != NULL)
		json_object_clear(store->cache);
}

// Returns a ZooKeeper code.
static int keep_session(struct store *store)
{
	forget_changes(store);
	int64_t now = boot_clock();
	if (store_is_connected(store)) {
		store->seen_at = now;
		int code = store->verified_at != 0 ? ZOK : log_in(store);
		if (code == ZOK && store->verified_at == 0)
			store->verified_at = now;
		return code;
	}
	// A server that has lost its data refuses an old session without ever reporting it expired.
	bool lost = now - store->seen_at > 2 * store->timeout ||
		    (store->handle != NULL && is_unrecoverable(store->handle));
	if (lost && !store->lease.held)
		begin_session(store);
	return ZCONNECTIONLOSS;
}

static const char *refusal(int code)
{
	switch (code) {
	case ZNOAUTH:
		return "its Gale cluster has another key";
	case ZNONODE:
		return "it holds no Gale cluster; start gale nimbus first";
	case ZBADARGUMENTS:
		return "the parent of the path after the hosts does not exist";
	default:
		return NULL;
	}
}

bool store_refresh(struct store *store)
{
	int code = keep_session(store);
	if (store->reachable != (code == ZOK) && (store->is_daemon || store->lease.held))
		log_line("ZooKeeper at %s: %s", store->hosts,
		    code == ZOK ? "connected" : refusal(code) ?: "out of reach; trying again");
	return store->reachable = code == ZOK;
}

struct store *store_open(const char *hosts, const struct cluster_key *key, int64_t timeout,
			 bool is_daemon, char **error)
{
	zoo_set_debug_level(0);
	struct store *store = gale_alloc(1, sizeof(*store));
	*store = (struct store){
		.key = key,
		.hosts = gale_strdup(hosts),
		.timeout = timeout,
		.is_daemon = is_daemon,
		.reachable = true,
		.cache = json_object(),
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.changed = json_object(),
	};
	begin_session(store);
	const char *why = store->handle == NULL ? "not a list of known HOST:PORT" : NULL;
	for (int64_t deadline = boot_clock() + CONNECT_TIME; why == NULL;) {
		int code = keep_session(store);
		bool late = boot_clock() > deadline;
		if (code == ZOK || (late && is_daemon))
			return store;
		why = refusal(code) ?: late ? "no answer" : NULL;
		mainloop_wait(why != NULL ? 0 : 100 * GALE_MILLISECOND);
	}
	set_error(error, "ZooKeeper at %s: %s", hosts, why);
	store_close(store);
	return NULL;
}

void store_close(struct store *store)
{
	if (store == NULL)
		return;
	if (store->lease.held) {
		store->lease.ending = true;
		pthread_join(store->lease.thread, NULL);
	}
	if (store->handle != NULL)
		zookeeper_close(store->handle);
	if (store->lease.held)
		timer_delete(store->lease.timer);
	json_decref(store->cache);
	json_decref(store->changed);
	free(store->hosts);
	free(store);
}

static void ignore_reply(int code, const char *path, const void *context)
{
	(void)code, (void)path, (void)context;
}

// A session's requests are served in order, so there is no need to wait for this one.
void store_sync(struct store *store)
{
	json_object_clear(store->cache);
	if (store->handle != NULL)
		zoo_async(store->handle, "/gale", ignore_reply, NULL);
}

int64_t store_session_age(const struct store *store)
{
	return boot_clock() - store->verified_at;
}

static int64_t granted_timeout(const struct store *store)
{
	return zoo_recv_timeout(store->handle) * GALE_MILLISECOND;
}

// The session lasts for its timeout after a request that was answered. A tenth is left for the
// drift of clocks and for the process to die.
static void extend_lease(struct store *store, int64_t asked_at)
{
	int64_t end = asked_at + granted_timeout(store) / 10 * 9;
	struct itimerspec expiry = { .it_value = { end / GALE_SECOND, end % GALE_SECOND } };
	timer_settime(store->lease.timer, TIMER_ABSTIME, &expiry, NULL);
}

static void on_synced(int code, const char *path, const void *context)
{
	(void)path;
	struct store *store = (struct store *)context;
	if (code == ZOK)
		extend_lease(store, store->lease.asked_at);
	store->lease.asking = false;
}

// A sync, unlike a read, fails on a server that is itself cut off from the leader.
static void *renew_lease(void *argument)
{
	struct store *store = argument;
	bool warned = false;
	for (; !store->lease.ending; usleep(LEASE_STEP / GALE_MICROSECOND)) {
		int64_t now = boot_clock();
		if (!store->lease.asking &&
		    now - store->lease.asked_at > granted_timeout(store) / 12) {
			store->lease.asked_at = now;
			store->lease.asking = true;
			if (zoo_async(store->handle, "/gale", on_synced, store) != ZOK)
				store->lease.asking = false;
		}
		struct itimerspec left;
		timer_gettime(store->lease.timer, &left);
		bool short_of_time =
			left.it_value.tv_sec == 0 && left.it_value.tv_nsec < 5 * LEASE_STEP;
		if (short_of_time && !warned)
			log_line(
				"cut off from ZooKeeper: stopping before the tasks can be given to "
				"another");
		warned = short_of_time;
	}
	return NULL;
}

void store_hold_lease(struct store *store)
{
	struct sigevent death = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL };
	exit_on_error(timer_create(CLOCK_BOOTTIME, &death, &store->lease.timer) ? errno : 0,
		      "make a timer");
	extend_lease(store, boot_clock());
	store->lease.held = true;
	exit_on_error(thread_start(&store->lease.thread, "gale-lease", NULL, renew_lease, store),
		      "start a thread");
}
