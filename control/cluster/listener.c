// SPDX-License-Identifier: BSD-3-Clause
// The listener of a nimbus, a supervisor or a worker.
#include "control/cluster/listener.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include <gale/memory.h>

// Further connections wait in the kernel's queue.
enum { MAX_VISITS = 256 };

struct listener {
	const struct cluster_key *key;
	int fd;
	char *address;
	request_handler *handle;
	void *argument;
	pthread_t thread;
	atomic_uint
		visits; // a visit's thread does not touch the listener after it counts itself out
	atomic_bool closing;
	_Atomic int64_t quiet_until; // strangers must not fill the log
};

struct visit {
	struct listener *listener;
	int fd;
	gale_endpoint peer;
};

static void report_stranger(const struct visit *visit, const char *error)
{
	int64_t now = boot_clock();
	if (now < visit->listener->quiet_until)
		return;
	visit->listener->quiet_until = now + 10 * GALE_SECOND;
	char host[NI_MAXHOST] = "?";
	getnameinfo(&visit->peer.any, visit->peer.size, host, sizeof(host), NULL, 0,
		    NI_NUMERICHOST);
	say("refused a connection from %s: %s", host, error);
}

static void *serve(void *argument)
{
	struct visit *visit = argument;
	struct listener *listener = visit->listener;
	char *error = NULL;
	struct request request = { .channel = channel_accept(listener->key, visit->fd, &error) };
	json_t *message = NULL, *reply = NULL;
	if (request.channel == NULL)
		report_stranger(visit, error);
	else
		request.message = message = channel_receive(request.channel, &request.blob);
	if (message != NULL)
		reply = listener->handle(&request, listener->argument);
	if (reply != NULL)
		channel_send(request.channel, reply, &request.reply_blob);

	channel_close(request.channel);
	json_decref(reply);
	json_decref(message);
	gale_buffer_free(&request.blob);
	gale_buffer_free(&request.reply_blob);
	free(error);
	free(visit);
	listener->visits--;
	return NULL;
}

static bool accept_visit(struct listener *listener)
{
	struct visit *visit = gale_alloc(1, sizeof(*visit));
	*visit = (struct visit){ listener, .peer.size = sizeof(visit->peer.storage) };
	visit->fd = accept4(listener->fd, &visit->peer.any, &visit->peer.size,
			    SOCK_NONBLOCK | SOCK_CLOEXEC);
	pthread_t thread;
	listener->visits++;
	if (visit->fd >= 0 && pthread_create(&thread, NULL, serve, visit) == 0)
		return pthread_detach(thread) == 0;
	listener->visits--;
	if (visit->fd >= 0)
		close(visit->fd);
	free(visit);
	return false;
}

static void *accept_visits(void *argument)
{
	struct listener *listener = argument;
	while (!listener->closing)
		if (listener->visits >= MAX_VISITS || !accept_visit(listener))
			pause_for(10 * GALE_MILLISECOND);
	return NULL;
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
	int fd = why != NULL ? -1 : socket(endpoint.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) != 0 ||
	    bind(fd, &endpoint.any, endpoint.size) != 0 || listen(fd, SOMAXCONN) != 0) {
		set_error(error, "cannot listen on %s: %s", address->text,
			  why != NULL ? why : strerror(errno));
		if (fd >= 0)
			close(fd);
		return NULL;
	}
	struct listener *listener = gale_alloc(1, sizeof(*listener));
	*listener = (struct listener){ key, fd, public_address(fd, address) };
	return listener;
}

void listener_start(struct listener *listener, request_handler *handle, void *argument)
{
	listener->handle = handle;
	listener->argument = argument;
	if (pthread_create(&listener->thread, NULL, accept_visits, listener) != 0)
		abort();
}

void listener_close(struct listener *listener)
{
	if (listener == NULL)
		return;
	listener->closing = true;
	shutdown(listener->fd, SHUT_RDWR); // ends the accept
	if (listener->handle != NULL)
		pthread_join(listener->thread, NULL);
	while (listener->visits > 0)
		pause_for(GALE_MILLISECOND);
	close(listener->fd);
	free(listener->address);
	free(listener);
}

const char *listener_address(const struct listener *listener)
{
	return listener->address;
}
