// SPDX-License-Identifier: BSD-3-Clause
// The listener of a nimbus, a supervisor or a worker.
#include "control/cluster/listener.h"

#include <errno.h>
#include <netdb.h>
#include <unistd.h>

#include <event2/event.h>

#include "dataplane/base/thread.h"

// Further connections wait in the kernel's queue.
enum { MAX_CONNECTIONS = 256, ACCEPT_PAUSE_US = 10000 };

struct listener_connection {
	struct listener *listener;
	int fd;
	gale_endpoint peer;
};

static void log_refusal(struct listener *listener, const gale_endpoint *peer, const char *error)
{
	int64_t now = boot_clock();
	if (now < listener->quiet_until)
		return;
	listener->quiet_until = now + 10 * GALE_SECOND;
	char host[NI_MAXHOST] = "?";
	getnameinfo(&peer->any, peer->size, host, sizeof(host), NULL, 0, NI_NUMERICHOST);
	log_line("refused a connection from %s: %s", host, error);
}

static void *serve(void *argument)
{
	struct listener_connection *connection = argument;
	struct listener *listener = connection->listener;
	GALE_AUTO_FREE char *error = NULL;
	struct listener_request request = { .channel = channel_accept(listener->key, connection->fd,
								      &error) };
	json_auto_t *message = NULL, *reply = NULL;
	if (request.channel == NULL)
		log_refusal(listener, &connection->peer, error);
	else
		request.message = message = channel_receive(request.channel, &request.blob);
	if (message != NULL)
		reply = listener->handle(&request, listener->argument);
	if (reply != NULL)
		channel_send(request.channel, reply, &request.reply_blob);

	channel_close(request.channel);
	gale_buffer_free(&request.blob);
	gale_buffer_free(&request.reply_blob);
	listener->connections--;
	free(connection);
	return NULL;
}

static void on_acceptable(evutil_socket_t fd, short events, void *argument)
{
	(void)events;
	struct listener *listener = argument;
	struct listener_connection *connection = gale_alloc(1, sizeof(*connection));
	*connection = (struct listener_connection){ listener, -1,
						    .peer.size = sizeof(connection->peer.storage) };
	if (listener->connections++ < MAX_CONNECTIONS)
		connection->fd = accept4(fd, &connection->peer.any, &connection->peer.size,
					 SOCK_NONBLOCK | SOCK_CLOEXEC);
	pthread_t thread;
	if (connection->fd >= 0 &&
	    thread_start(&thread, "gale-request", NULL, serve, connection) == 0) {
		pthread_detach(thread);
		return;
	}
	listener->connections--;
	if (connection->fd >= 0)
		close(connection->fd);
	free(connection);
	usleep(ACCEPT_PAUSE_US); // the socket stays readable, so the loop would otherwise spin
}

static char *public_address(int fd, const gale_address *asked)
{
	gale_endpoint bound = { .size = sizeof(bound.storage) };
	char host[GALE_HOST_MAX] = "", port[NI_MAXSERV] = "";
	getsockname(fd, &bound.any, &bound.size);
	getnameinfo(&bound.any, bound.size, host, sizeof(host), port, sizeof(port),
		    NI_NUMERICHOST | NI_NUMERICSERV);
	if (strcmp(host, "0.0.0.0") == 0 || strcmp(host, "::") == 0)
		gethostname(host, sizeof(host));
	else
		snprintf(host, sizeof(host), "%s", asked->host);
	return gale_sprintf(strchr(host, ':') ? "[%s]:%s" : "%s:%s", host, port);
}

struct listener *listener_open(const struct cluster_key *key, const gale_address *address,
			       char **error)
{
	gale_endpoint endpoint;
	const char *why = gale_resolve(address, 0, &endpoint);
	int fd = why != NULL ? -1
			     : socket(endpoint.any.sa_family,
				      SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) != 0 ||
	    bind(fd, &endpoint.any, endpoint.size) != 0 || listen(fd, SOMAXCONN) != 0) {
		set_error(error, "cannot listen on %s: %s", address->text,
			  why != NULL ? why : strerror(errno));
		if (fd >= 0)
			close(fd);
		return NULL;
	}
	struct listener *listener = gale_alloc(1, sizeof(*listener));
	*listener = (struct listener){ public_address(fd, address), key, fd };
	exit_on_error(event_loop_init(&listener->loop), "make an event loop");
	listener->acceptable =
		event_new(listener->loop.base, fd, EV_READ | EV_PERSIST, on_acceptable, listener);
	event_add(listener->acceptable, NULL);
	return listener;
}

void listener_start(struct listener *listener, request_handler *handle, void *argument)
{
	listener->handle = handle;
	listener->argument = argument;
	exit_on_error(event_loop_start(&listener->loop, "gale-listener", NULL), "start a thread");
}

void listener_close(struct listener *listener)
{
	if (listener == NULL)
		return;
	event_loop_stop(&listener->loop);
	event_free(listener->acceptable);
	event_loop_destroy(&listener->loop);
	close(listener->fd);
	while (listener->connections > 0)
		usleep(1000);
	free(listener->address);
	free(listener);
}
