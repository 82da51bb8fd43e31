// SPDX-License-Identifier: BSD-3-Clause
// The link thread moves frames between each link and its connection, and never blocks on one.
//
// It calls poll(2) rather than libevent. It is on the path of every batch, and whether a socket
// must be watched for writing changes from round to round, which costs epoll a system call each
// time.
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <unistd.h>

#include "control/cluster/peer.h"
#include "dataplane/base/thread.h"
#include "dataplane/graph/node.h"

#define HEARTBEAT (250 * GALE_MILLISECOND)
// After this much silence a link reconnects, which loses nothing. Only ZooKeeper decides that a
// worker is dead.
#define SILENCE (3 * GALE_SECOND)
// How often the absence of a peer's spouts is reported.
#define AWAY_PERIOD (20 * GALE_MILLISECOND)
enum { RECORD_SIZE = 16 << 10, MAX_READ_PER_POLL = 128 << 10 };

static void notify(void *context, gale_task *remote)
{
	(void)remote;
	struct mesh *mesh = context;
	if (atomic_load_explicit(&mesh->sleeping, memory_order_relaxed) &&
	    atomic_exchange(&mesh->sleeping, false))
		eventfd_write(mesh->wake, 1);
}

struct mesh *mesh_new(const struct cluster_key *key, const char *run, unsigned workers, bool live,
		      int64_t incarnation, struct share *share)
{
	struct mesh *mesh = alloc_lines(sizeof(*mesh));
	*mesh = (struct mesh){
		.key = key,
		.run = gale_strdup(run),
		.worker = share->worker,
		.worker_count = workers,
		.live = live,
		.incarnation = incarnation,
		.wake = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC),
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.peers = gale_alloc(workers, sizeof(*mesh->peers)),
	};
	exit_on_error(mesh->wake < 0 ? errno : 0, "make an eventfd");
	for (unsigned i = 0; i < workers; i++)
		mesh->peers[i] = (struct mesh_peer){ mesh, i };
	share->notify = notify;
	share->context = mesh;
	return mesh;
}

// Fails this worker. Its supervisor starts it again, which gives both ends a new session.
static void fail(struct mesh_peer *peer, const char *verb, const char *fault)
{
	struct engine *engine = peer->mesh->engine;
	engine_fail(engine, gale_sprintf("worker %u %s %s", peer->worker, verb, fault));
	engine_halt(engine);
	peer_disconnect(peer, NULL);
	peer->faulty = true;
}

// A peer that has received all it needs may close at any time, which is not worth logging.
static void connection_closed(struct mesh_peer *peer)
{
	bool expected = peer->mesh->mode != MESH_RUNNING || peer->link.peer_leaving ||
			!atomic_load(&peer->mesh->engine->unfinished);
	peer_disconnect(peer, expected ? NULL : "it was closed");
}

static void receive(struct mesh_peer *peer, int64_t now)
{
	struct mesh_link *link = &peer->link;
	ssize_t got = 0, total = 0;
	while (peer->readable && peer->channel != NULL && total < MAX_READ_PER_POLL) {
		got = socket_try_read(&peer->channel->socket,
				      gale_buffer_room(&link->in, RECORD_SIZE), RECORD_SIZE);
		peer->readable = got > 0;
		if (got > 0) {
			link->in.size += got;
			total += got;
		}
	}
	link->received_bytes += total;
	peer->last_rx_at = total > 0 ? now : peer->last_rx_at;
	const char *fault = total > 0 ? link_decode(link, gale_clock()) : NULL;
	if (fault != NULL)
		fail(peer, "sent", fault);
	else if (got < 0)
		connection_closed(peer);
}

// Returns true if the connection took all the bytes, in which case more batches may be waiting.
static bool transmit(struct mesh_peer *peer, int64_t now)
{
	struct mesh_link *link = &peer->link;
	bool heartbeat = now >= peer->heartbeat_at;
	if (heartbeat)
		peer->heartbeat_at = now + HEARTBEAT;
	link_confirm(link, heartbeat);
	const char *fault = link_encode(link, gale_clock());
	if (fault != NULL)
		fail(peer, "cannot be sent", fault);
	if (fault != NULL || link_unwritten(link) == 0)
		return false;
	ssize_t put = socket_try_write(&peer->channel->socket,
				       link->out.data + (link->written - link->out_start),
				       link_unwritten(link));
	if (put < 0) {
		connection_closed(peer);
		return false;
	}
	link->written += put;
	link->sent_bytes += put;
	return link_unwritten(link) == 0;
}

// Lets a stopping worker drain without this peer. Pending trees are failed again and again, since
// those that pass through the peer would never complete. A tree can do that even if this worker has
// no edge from the peer, or none at all.
static void drain_without(struct mesh_peer *peer, int64_t now)
{
	struct mesh *mesh = peer->mesh;
	struct mesh_link *link = &peer->link;
	const bool absent = peer->incarnation == 0;
	// A leaving worker takes what is on its way to it first, unless the peer is out of reach.
	if (absent || (link->leaving && (link->leave_acked || peer->channel == NULL)))
		peer->abandoned |= link_end_rx_edges(link, absent);
	peer->abandoned |= absent && !peer->drained;
	if (absent || (link->leaving && link->peer_leaving))
		link_discard(link);
	if (peer->abandoned && now - mesh->failed_trees_at > HEARTBEAT) {
		mesh->failed_trees_at = now;
		engine_fail_pending(mesh->engine);
	}
}

static bool awaits_dial(const struct mesh_peer *peer)
{
	return peer->channel == NULL && !peer->dialling && peer->incarnation != 0 &&
	       !peer->faulty && peer->worker > peer->mesh->worker;
}

static bool has_team_message(const struct mesh_peer *peer)
{
	return peer->mesh->team != NULL && peer->incarnation != 0 &&
	       team_has_unsent(peer->mesh->team, peer->worker);
}

static void exchange_team_messages(struct mesh_peer *peer)
{
	struct team *team = peer->mesh->team;
	if (team != NULL && peer->link.has_team_message)
		team_receive(team, peer->worker, peer->link.team_message);
	peer->link.has_team_message = false;
	if (has_team_message(peer))
		link_send_team_message(&peer->link, team_take_unsent(team, peer->worker));
}

// A gap must be known before a window closes, so each report reaches beyond the next. Returns when
// that is due.
static int64_t report_absence(struct mesh_peer *peer, int64_t now)
{
	if (peer->was_connected)
		peer->away_since = 0;
	if (!peer->away_since)
		return INT64_MAX;
	if (now >= peer->report_away_at) {
		link_mark_away(&peer->link, peer->away_since, gale_now().ns + 3 * AWAY_PERIOD);
		peer->report_away_at = now + AWAY_PERIOD;
	}
	return peer->report_away_at;
}

// Returns the time at which the peer must be polled again, even if nothing happens.
static int64_t poll_peer(struct mesh_peer *peer, int64_t now)
{
	receive(peer, now);
	exchange_team_messages(peer);
	if (peer->mesh->mode != MESH_RUNNING)
		drain_without(peer, now);
	link_deliver(&peer->link);
	if (now - peer->last_rx_at > SILENCE)
		peer_disconnect(peer, "it has fallen silent");
	if (peer->channel != NULL)
		return transmit(peer, now) || peer->readable ? now : peer->heartbeat_at;
	if (awaits_dial(peer) && now >= peer->dial_at)
		peer_dial(peer);
	return awaits_dial(peer) ? peer->dial_at : INT64_MAX;
}

static int64_t poll_peers(struct mesh *mesh, struct pollfd *watched, int64_t now)
{
	int64_t next = now + HEARTBEAT;
	for (unsigned i = 0; i < mesh->worker_count; i++) {
		struct mesh_peer *peer = &mesh->peers[i];
		if (i == mesh->worker)
			continue;
		peer->readable |= watched[i].revents & ~POLLOUT;
		const int64_t report_at = report_absence(peer, now), poll_at = poll_peer(peer, now);
		next = MIN(next, MIN(report_at, poll_at));
		watched[i] = (struct pollfd){
			peer->channel != NULL ? peer->channel->socket.fd : -1,
			link_unwritten(&peer->link) > 0 ? POLLIN | POLLOUT : POLLIN,
		};
	}
	return next;
}

static void *run_links(void *argument)
{
	struct mesh *mesh = argument;
	GALE_AUTO_FREE struct pollfd *watched = gale_alloc(mesh->worker_count, sizeof(*watched));
	struct pollfd *wake = &watched[mesh->worker];
	*wake = (struct pollfd){ mesh->wake, POLLIN };

	pthread_mutex_lock(&mesh->lock);
	while (!mesh->closing) {
		atomic_store_explicit(&mesh->sleeping, false, memory_order_relaxed);
		int64_t now = boot_clock(), next = poll_peers(mesh, watched, now);
		if (next > now) {
			// This pairs with the fence before notify: either the producer sees the
			// flag, or this second poll sees its batch.
			atomic_store_explicit(&mesh->sleeping, true, memory_order_relaxed);
			full_fence();
			next = poll_peers(mesh, watched, now);
		}
		pthread_mutex_unlock(&mesh->lock);
		poll(watched, mesh->worker_count,
		     next > now ? (int)((next - now) / GALE_MILLISECOND) + 1 : 0);
		if (wake->revents)
			eventfd_read(mesh->wake, &(eventfd_t){ 0 });
		pthread_mutex_lock(&mesh->lock);
	}
	pthread_mutex_unlock(&mesh->lock);
	return NULL;
}

static struct mesh_link *link_to(struct mesh *mesh, const gale_task *remote)
{
	return &mesh->peers[engine_worker_of(mesh->engine, remote->id)].link;
}

// Every worker wires tasks in the same order, so both ends of a link number its edges alike.
static void link_edges(struct mesh *mesh, const gale_task *producer)
{
	for (unsigned i = 0; i < producer->output_count; i++) {
		struct edge *edge = producer->outputs[i];
		if (producer->remote)
			link_add_rx_edge(link_to(mesh, producer), edge);
		else if (edge->consumer->remote)
			link_add_tx_edge(link_to(mesh, edge->consumer), edge);
	}
}

void mesh_start(struct mesh *mesh, struct engine *engine, struct team *team)
{
	mesh->engine = engine;
	mesh->team = team;
	for (uint32_t id = 1; id < engine->task_limit; id++)
		link_edges(mesh, engine->tasks[id]);
	exit_on_error(thread_start(&mesh->thread, "gale-links", &engine->io_cpus, run_links, mesh),
		      "start a thread");
}

static void unlock_and_wake(struct mesh *mesh)
{
	pthread_mutex_unlock(&mesh->lock);
	eventfd_write(mesh->wake, 1);
}

static void free_peer(struct mesh_peer *peer)
{
	pthread_mutex_lock(&peer->mesh->lock);
	while (peer->dialling) {
		pthread_mutex_unlock(&peer->mesh->lock);
		usleep(1000);
		pthread_mutex_lock(&peer->mesh->lock);
	}
	pthread_mutex_unlock(&peer->mesh->lock);
	peer_disconnect(peer, NULL);
	link_free(&peer->link);
	free(peer->address);
}

void mesh_free(struct mesh *mesh)
{
	if (mesh == NULL)
		return;
	pthread_mutex_lock(&mesh->lock);
	mesh->closing = true;
	unlock_and_wake(mesh);
	if (mesh->engine != NULL)
		pthread_join(mesh->thread, NULL);
	for (unsigned i = 0; i < mesh->worker_count; i++)
		free_peer(&mesh->peers[i]);
	close(mesh->wake);
	free(mesh->peers);
	free(mesh->run);
	free(mesh);
}

int64_t mesh_peer_incarnation(struct mesh *mesh, unsigned worker)
{
	pthread_mutex_lock(&mesh->lock);
	const int64_t incarnation = mesh->peers[worker].incarnation;
	pthread_mutex_unlock(&mesh->lock);
	return incarnation;
}

void mesh_set_peer(struct mesh *mesh, unsigned worker, int64_t incarnation, const char *address)
{
	struct mesh_peer *peer = &mesh->peers[worker];
	pthread_mutex_lock(&mesh->lock);
	peer->incarnation = incarnation;
	peer->dial_at = peer->failures = 0;
	free(peer->address);
	peer->address = gale_strdup(address);
	unlock_and_wake(mesh);
}

// A first stage does not count, since what it emits early is merged with the rest of its window.
static bool has_windows(const struct component *component)
{
	return component->type->watermark && component->type->flush &&
	       node_of(component)->owner == NULL;
}

static bool runs_any(const struct mesh *mesh, unsigned worker,
		     bool (*matches)(const struct component *))
{
	const struct engine *engine = mesh->engine;
	for (uint32_t id = 1; id < engine->task_limit; id++)
		if (engine_worker_of(engine, id) == worker && matches(engine->tasks[id]->component))
			return true;
	return false;
}

bool mesh_drop_peer(struct mesh *mesh, unsigned worker, worker_end end)
{
	struct mesh_peer *peer = &mesh->peers[worker];
	pthread_mutex_lock(&mesh->lock);
	const bool was_connected = peer->was_connected;
	const bool took_all =
		end == WORKER_DRAINED || (end == WORKER_LEFT && link_is_receipted(&peer->link));
	const bool trees_go_on = end == WORKER_LEFT && took_all && peer->link.peer_spares_trees;
	const uint64_t lost = link_restart(&peer->link, took_all);
	if (lost > 0)
		log_line("up to %" PRIu64 " untracked tuples were lost on their way to worker %u",
			 lost, worker);
	if (was_connected && !took_all)
		link_mark_lost(&peer->link);
	else if (was_connected && end == WORKER_LEFT && runs_any(mesh, worker, has_windows))
		link_mark_cut(&peer->link);
	if (was_connected && mesh->live && end != WORKER_DRAINED &&
	    runs_any(mesh, worker, is_spout))
		peer->away_since = gale_now().ns - (boot_clock() - peer->last_rx_at);
	peer_disconnect(peer, NULL);
	peer->incarnation = 0;
	peer->was_connected = false;
	// Nothing is lost with a peer that was never connected, unless a tree reached it by way of
	// a third worker. On finite input that worker then starts the run again, and a replay would
	// only count tuples twice.
	peer->replaced |= (was_connected || mesh->live) && !trees_go_on;
	peer->drained = end == WORKER_DRAINED;
	unlock_and_wake(mesh);
	return was_connected;
}

void mesh_set_mode(struct mesh *mesh, mesh_mode mode)
{
	pthread_mutex_lock(&mesh->lock);
	mesh->mode = mode;
	const bool cuts_input = runs_any(mesh, mesh->worker, is_spout);
	bool breaks_trees = false;
	for (unsigned i = 0; i < mesh->worker_count; i++)
		breaks_trees |= link_has_had_trees(&mesh->peers[i].link);
	for (unsigned i = 0; i < mesh->worker_count; i++) {
		mesh->peers[i].link.breaks_trees = breaks_trees;
		mesh->peers[i].link.leaving = mode == MESH_LEAVING;
		mesh->peers[i].link.cuts_input = cuts_input;
	}
	unlock_and_wake(mesh);
}

bool mesh_is_flushed(struct mesh *mesh)
{
	bool flushed = true;
	pthread_mutex_lock(&mesh->lock);
	for (unsigned i = 0; i < mesh->worker_count; i++)
		flushed &=
			link_is_flushed(&mesh->peers[i].link) && !has_team_message(&mesh->peers[i]);
	pthread_mutex_unlock(&mesh->lock);
	return flushed;
}

uint64_t mesh_lost_tuples(struct mesh *mesh)
{
	uint64_t lost = 0;
	pthread_mutex_lock(&mesh->lock);
	for (unsigned i = 0; i < mesh->worker_count; i++)
		lost += mesh->peers[i].link.lost_tuples;
	pthread_mutex_unlock(&mesh->lock);
	return lost;
}

json_t *mesh_statistics(struct mesh *mesh)
{
	json_t *links = json_array();
	pthread_mutex_lock(&mesh->lock);
	for (const struct mesh_peer *peer = mesh->peers; peer < mesh->peers + mesh->worker_count;
	     peer++)
		if (peer->worker != mesh->worker)
			json_array_append_new(
				links,
				json_pack("{si sb sI sI sI}", "peer", peer->worker, "connected",
					  peer->channel != NULL, "sent_bytes",
					  (json_int_t)peer->link.sent_bytes, "received_bytes",
					  (json_int_t)peer->link.received_bytes, "lost_tuples",
					  (json_int_t)peer->link.lost_tuples));
	pthread_mutex_unlock(&mesh->lock);
	return links;
}
