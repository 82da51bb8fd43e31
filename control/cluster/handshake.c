// SPDX-License-Identifier: BSD-3-Clause
// Connects a link. Each end sends a hello that says who it is, whom it expects and how much it has
// received. Only the present holder of that worker's lock, in this generation, is accepted.
#include <sys/eventfd.h>

#include "control/cluster/peer.h"
#include "dataplane/base/thread.h"

#define FIRST_REDIAL (10 * GALE_MILLISECOND)
#define LONGEST_REDIAL GALE_SECOND
#define HELLO_TIMEOUT (3 * GALE_SECOND)
enum { LOG_AFTER_FAILURES = 8 };

void peer_disconnect(struct mesh_peer *peer, const char *why)
{
	if (peer->channel != NULL && why != NULL)
		log_line("lost the connection to worker %u: %s", peer->worker, why);
	channel_close(peer->channel);
	peer->channel = NULL;
}

static json_t *hello_for(const struct mesh_peer *peer)
{
	const struct mesh *mesh = peer->mesh;
	return json_pack("{ss ss si sI sI sI sI}", "verb", "link", "run", mesh->run, "worker",
			 mesh->worker, "from", (json_int_t)mesh->incarnation, "to",
			 (json_int_t)peer->incarnation, "edges",
			 (json_int_t)link_fingerprint(&peer->link, false), "received",
			 (json_int_t)peer->link.received);
}

// Returns NULL, or why the hello is refused.
static const char *check_hello(struct mesh_peer *peer, const json_t *hello)
{
	const struct mesh *mesh = peer->mesh;
	if (mesh->closing || peer->faulty || peer->incarnation == 0 ||
	    !text_is(hello, "run", mesh->run) || integer_at(hello, "from") != peer->incarnation ||
	    integer_at(hello, "to") != mesh->incarnation)
		return "the assignment is not the present one";
	if (integer_at(hello, "edges") != link_fingerprint(&peer->link, true))
		return "the two workers disagree about their edges; run one version of Gale";
	peer_disconnect(peer, NULL);
	return link_resume(&peer->link, integer_at(hello, "received")) ? NULL
								       : "the session is unknown";
}

static void attach(struct mesh_peer *peer, struct channel *channel)
{
	if (peer->was_connected || peer->replaced || peer->link.received_bytes > 0)
		log_line("connected to worker %u again", peer->worker);
	// Trees are failed only now, or their replays would wait on this link and be failed again.
	if (peer->replaced)
		engine_fail_pending(peer->mesh->engine);
	peer->channel = channel;
	peer->was_connected = peer->readable = true;
	peer->replaced = false;
	peer->failures = 0;
	peer->last_rx_at = boot_clock();
	eventfd_write(peer->mesh->wake, 1);
}

json_t *mesh_accept(struct mesh *mesh, struct listener_request *request)
{
	uint64_t worker = integer_at(request->message, "worker");
	if (worker >= mesh->worker)
		return reply_failure("worker %u dials that one itself", mesh->worker);
	struct mesh_peer *peer = &mesh->peers[worker];
	pthread_mutex_lock(&mesh->lock);
	const char *why = check_hello(peer, request->message);
	if (why == NULL) {
		json_auto_t *hello = hello_for(peer);
		channel_send(request->channel, hello,
			     NULL); // a new socket has room, so it never blocks
		attach(peer, request->channel);
		request->channel = NULL;
	}
	pthread_mutex_unlock(&mesh->lock);
	return why != NULL ? reply_failure("%s", why) : NULL;
}

static void *dial(void *argument)
{
	struct mesh_peer *peer = argument;
	struct mesh *mesh = peer->mesh;
	pthread_mutex_lock(&mesh->lock);
	GALE_AUTO_FREE char *address = gale_strdup(peer->address), *error = NULL;
	json_auto_t *hello = hello_for(peer), *reply = NULL;
	pthread_mutex_unlock(&mesh->lock);

	struct channel *channel = channel_dial(mesh->key, address, &error);
	if (channel != NULL) {
		channel->socket.timeout = HELLO_TIMEOUT;
		if (channel_send(channel, hello, NULL))
			reply = channel_receive(channel, NULL);
	}

	pthread_mutex_lock(&mesh->lock);
	const char *why = error ?: "no reply";
	if (reply != NULL)
		why = reply_error(reply) ?: check_hello(peer, reply);
	if (why == NULL) {
		attach(peer, channel);
	} else {
		channel_close(channel);
		if (++peer->failures == LOG_AFTER_FAILURES)
			log_line("cannot reach worker %u at %s: %s", peer->worker, address, why);
		peer->dial_at =
			boot_clock() + gale_backoff(peer->failures, FIRST_REDIAL, LONGEST_REDIAL);
		eventfd_write(mesh->wake, 1);
	}
	peer->dialling = false;
	pthread_mutex_unlock(&mesh->lock);
	return NULL;
}

void peer_dial(struct mesh_peer *peer)
{
	pthread_t thread;
	peer->dialling = thread_start(&thread, "gale-dial", NULL, dial, peer) == 0;
	if (peer->dialling)
		pthread_detach(thread);
	else
		peer->dial_at = boot_clock() + LONGEST_REDIAL;
}
