// SPDX-License-Identifier: BSD-3-Clause
// Connects a link. Each end says who it is, whom it expects and how much it has received; anyone
// but the present holder of that worker's lock, in this generation, is turned away.
#include <stdlib.h>
#include <sys/eventfd.h>

#include <gale/memory.h>

#include "control/cluster/peer.h"
#include "control/observe/client.h"

#define FIRST_REDIAL (10 * GALE_MILLISECOND)
#define LONGEST_REDIAL GALE_SECOND
#define GREETING_TIME (3 * GALE_SECOND)
enum { FAILURES_WORTH_A_LINE = 8 };

void peer_hang_up(struct peer *peer, const char *why)
{
	if (peer->channel != NULL && why != NULL)
		say("lost the connection to worker %u: %s", peer->worker, why);
	channel_close(peer->channel);
	peer->channel = NULL;
}

static json_t *greeting_for(const struct peer *peer)
{
	const struct mesh *mesh = peer->mesh;
	return json_pack("{ss ss si sI sI sI sI}", "verb", "link", "run", mesh->run, "worker",
			 mesh->worker, "from", (json_int_t)mesh->incarnation, "to",
			 (json_int_t)peer->incarnation, "edges",
			 (json_int_t)link_fingerprint(&peer->link, false), "received",
			 (json_int_t)peer->link.received);
}

// Returns NULL, or why the greeting is refused.
static const char *check_greeting(struct peer *peer, const json_t *greeting)
{
	const struct mesh *mesh = peer->mesh;
	if (mesh->closing || peer->incarnation == 0 || !text_is(greeting, "run", mesh->run) ||
	    integer_at(greeting, "from") != peer->incarnation ||
	    integer_at(greeting, "to") != mesh->incarnation)
		return "the assignment is not the present one";
	if (integer_at(greeting, "edges") != link_fingerprint(&peer->link, true))
		return "the two workers disagree about their edges; run one version of Gale";
	peer_hang_up(peer, NULL);
	return link_resume(&peer->link, integer_at(greeting, "received"))
		       ? NULL
		       : "the session is unknown";
}

static void attach(struct peer *peer, struct channel *channel)
{
	if (peer->met || peer->replaced)
		say("connected to worker %u again", peer->worker);
	// Not sooner, or the replays would only wait here and be failed again.
	if (peer->replaced)
		engine_fail_pending(peer->mesh->engine);
	peer->channel = channel;
	peer->met = peer->readable = true;
	peer->replaced = false;
	peer->failures = 0;
	peer->heard_at = boot_clock();
	eventfd_write(peer->mesh->wake, 1);
}

json_t *mesh_accept(struct mesh *mesh, struct request *request)
{
	uint64_t worker = integer_at(request->message, "worker");
	if (worker >= mesh->worker)
		return reply_failure("worker %u dials that one itself", mesh->worker);
	struct peer *peer = &mesh->peers[worker];
	pthread_mutex_lock(&mesh->lock);
	const char *why = check_greeting(peer, request->message);
	if (why == NULL) {
		json_t *greeting = greeting_for(peer);
		channel_send(request->channel, greeting, NULL); // the new socket has room for it
		json_decref(greeting);
		attach(peer, request->channel);
		request->channel = NULL;
	}
	pthread_mutex_unlock(&mesh->lock);
	return why != NULL ? reply_failure("%s", why) : NULL;
}

static void *dial(void *argument)
{
	struct peer *peer = argument;
	struct mesh *mesh = peer->mesh;
	pthread_mutex_lock(&mesh->lock);
	char *address = gale_strdup(peer->address), *error = NULL;
	json_t *greeting = greeting_for(peer), *reply = NULL;
	pthread_mutex_unlock(&mesh->lock);

	struct channel *channel = channel_dial(mesh->key, address, &error);
	if (channel != NULL) {
		channel_set_patience(channel, GREETING_TIME);
		reply = channel_send(channel, greeting, NULL) ? channel_receive(channel, NULL)
							      : NULL;
	}

	pthread_mutex_lock(&mesh->lock);
	const char *why = reply == NULL ? error ?: "no reply" : reply_error(reply) ?: check_greeting(peer, reply);
	if (why == NULL) {
		attach(peer, channel);
	} else {
		channel_close(channel);
		if (++peer->failures == FAILURES_WORTH_A_LINE)
			say("cannot reach worker %u at %s: %s", peer->worker, address, why);
		peer->dial_at =
			boot_clock() + gale_backoff(peer->failures, FIRST_REDIAL, LONGEST_REDIAL);
		eventfd_write(mesh->wake, 1);
	}
	peer->dialling = false;
	pthread_mutex_unlock(&mesh->lock);
	json_decref(reply);
	json_decref(greeting);
	free(address);
	free(error);
	return NULL;
}

void peer_dial(struct peer *peer)
{
	pthread_t thread;
	peer->dialling = pthread_create(&thread, NULL, dial, peer) == 0;
	if (peer->dialling)
		pthread_detach(thread);
	else
		peer->dial_at = boot_clock() + LONGEST_REDIAL;
}
