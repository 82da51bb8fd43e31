// SPDX-License-Identifier: BSD-3-Clause
// libevent's one callback for the end of a connection belongs to the server's handler, and it has
// none for the end of a server. So the records here own nothing of libevent's, and may outlive what
// they describe. The inode of a socket tells whether a descriptor still is that socket.
#include "dataplane/io/net/http_limit.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <event2/http.h>
#include <event2/listener.h>

#include <gale/memory.h>

enum {
	IDLE_MIN = 8, // a server may keep so many, whatever else has taken the descriptors
	IDLE_MAX = 256, // where a high limit on descriptors leaves memory as the concern
	IDLE_MAX_WITH_POST = 16384, // a service has many more clients than a page of statistics
};

struct http_socket {
	int fd;
	ino_t inode;
};

struct http_peer {
	TAILQ_ENTRY(http_peer) link;
	struct http_limit *limit;
	struct http_socket socket;
	bool idle; // no request of its own is with the handler
};

// This belongs to the thread that runs the server's loop.
struct http_limit {
	struct http_limit *next;
	struct http_socket socket;
	struct evconnlistener *listener;
	gale_http_server server;
	struct bufferevent *newest; // libevent gives it a descriptor only after making it
	struct http_peer **peers; // by descriptor
	int peer_count, scarce_from;
	TAILQ_HEAD(, http_peer) idle; // longest idle first
	unsigned idle_count;
};

static struct http_limit *limits;
static pthread_mutex_t limits_lock = PTHREAD_MUTEX_INITIALIZER;

static struct http_socket identify(int fd)
{
	struct stat status;
	return (struct http_socket){ fd, fstat(fd, &status) == 0 && S_ISSOCK(status.st_mode)
						 ? status.st_ino
						 : 0 };
}

static bool is_open(struct http_socket socket)
{
	return socket.inode && identify(socket.fd).inode == socket.inode;
}

static void set_idle(struct http_peer *peer, bool idle)
{
	struct http_limit *limit = peer->limit;
	if (peer->idle)
		TAILQ_REMOVE(&limit->idle, peer, link);
	if (idle)
		TAILQ_INSERT_TAIL(&limit->idle, peer, link);
	limit->idle_count += idle - peer->idle;
	peer->idle = idle;
}

static struct http_peer *peer_at(struct http_limit *limit, int fd)
{
	while (limit->peer_count <= fd)
		GALE_APPEND(limit->peers, limit->peer_count, NULL);
	if (!limit->peers[fd]) {
		limit->peers[fd] = gale_alloc(1, sizeof(struct http_peer));
		limit->peers[fd]->limit = limit;
	}
	return limit->peers[fd];
}

static void handle_request(struct evhttp_request *request, void *argument)
{
	struct http_limit *limit = argument;
	struct evhttp_connection *connection = evhttp_request_get_connection(request);
	set_idle(peer_at(limit, bufferevent_getfd(evhttp_connection_get_bufferevent(connection))),
		 false);
	limit->server.handle(request, limit->server.argument);
}

// A reply has begun or made progress. A client that stops reading it thus counts as idle.
static void output_changed(struct evbuffer *output, const struct evbuffer_cb_info *change,
			   void *peer)
{
	(void)output, (void)change;
	set_idle(peer, true);
}

static void resume_accepting(evutil_socket_t fd, short events, void *listener)
{
	(void)fd, (void)events;
	evconnlistener_enable(listener);
}

// libevent closes the descriptor when it sees the shutdown. It would first accept the whole
// backlog, so accepting pauses for one turn of the loop.
static void close_longest_idle(struct http_limit *limit)
{
	while (limit->idle_count > IDLE_MIN) {
		struct http_peer *peer = TAILQ_FIRST(&limit->idle);
		set_idle(peer, false);
		if (!is_open(peer->socket))
			continue;
		shutdown(peer->socket.fd, SHUT_RDWR);
		evconnlistener_disable(limit->listener);
		event_base_once(evconnlistener_get_base(limit->listener), -1, EV_TIMEOUT,
				resume_accepting, limit->listener,
				&(struct timeval){ .tv_usec = 1 });
		return;
	}
}

// The kernel gives out the lowest free descriptor, so a high one means that all below were in use.
// Closing a connection frees a low one, so the shortage lasts as long as any high one is open.
static bool descriptors_are_scarce(struct http_limit *limit)
{
	for (int fd = limit->scarce_from; fd < limit->peer_count; fd++) {
		struct http_peer *peer = limit->peers[fd];
		if (peer && is_open(peer->socket))
			return true;
		if (peer)
			peer->socket.inode = 0;
	}
	return false;
}

static void admit_newest(evutil_socket_t unused, short events, void *argument)
{
	(void)unused, (void)events;
	struct http_limit *limit = argument;
	if (!limit->newest)
		return;
	const int fd = bufferevent_getfd(limit->newest);
	struct http_peer *peer = peer_at(limit, fd);
	peer->socket = identify(fd);
	set_idle(peer, true);
	evbuffer_add_cb(bufferevent_get_output(limit->newest), output_changed, peer);
	limit->newest = NULL;
	if (descriptors_are_scarce(limit) ||
	    limit->idle_count > (limit->server.max_body ? IDLE_MAX_WITH_POST : IDLE_MAX))
		close_longest_idle(limit);
}

static struct bufferevent *new_connection(struct event_base *base, void *argument)
{
	struct http_limit *limit = argument;
	admit_newest(-1, 0, limit);
	event_base_once(base, -1, EV_TIMEOUT, admit_newest, limit, NULL);
	return limit->newest = bufferevent_socket_new(base, -1, 0);
}

// The caller holds limits_lock.
static void free_closed_servers(void)
{
	for (struct http_limit **link = &limits, *limit; (limit = *link);) {
		if (is_open(limit->socket)) {
			link = &limit->next;
			continue;
		}
		*link = limit->next;
		for (int fd = 0; fd < limit->peer_count; fd++)
			free(limit->peers[fd]);
		free(limit->peers);
		free(limit);
	}
}

void http_limit_connections(struct evhttp *http, struct evconnlistener *listener,
			    const gale_http_server *server)
{
	struct rlimit descriptors;
	getrlimit(RLIMIT_NOFILE, &descriptors);
	struct http_limit *limit = gale_alloc(1, sizeof *limit);
	*limit = (struct http_limit){ .socket = identify(evconnlistener_get_fd(listener)),
				      .listener = listener,
				      .server = *server,
				      .scarce_from = (int)(descriptors.rlim_cur / 2) };
	TAILQ_INIT(&limit->idle);
	evhttp_set_bevcb(http, new_connection, limit);
	evhttp_set_gencb(http, handle_request, limit);

	pthread_mutex_lock(&limits_lock);
	free_closed_servers();
	limit->next = limits;
	limits = limit;
	pthread_mutex_unlock(&limits_lock);
}
