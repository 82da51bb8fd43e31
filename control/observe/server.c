// SPDX-License-Identifier: BSD-3-Clause
// The listening side of a control socket.
#include "control/observe/server.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <unistd.h>

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <event2/listener.h>

#include <gale/memory.h>
#include <gale/task.h>

#include "control/observe/ending.h"
#include "control/observe/fields.h"
#include "control/observe/folder.h"
#include "dataplane/io/net/loop.h"

enum { REQUEST_MAX = 1 << 16, CONNECTIONS_MAX = 32, IDLE_SECONDS = 120, FOLDER_TRIES = 100 };

struct control_connection {
	TAILQ_ENTRY(control_connection) link;
	struct control_server *server;
	struct bufferevent *events;
	bool awaits_end;
};

struct control_server {
	struct client *client;
	struct socket_folder folder;
	char *name;
	uid_t owner;
	struct evconnlistener *listener;
	struct event *eviction;
	TAILQ_HEAD(, control_connection) connections; // longest idle first
	unsigned connection_count;
};

static void close_connection(struct control_connection *connection)
{
	if (connection->server->connection_count-- == CONNECTIONS_MAX)
		evconnlistener_enable(connection->server->listener);
	TAILQ_REMOVE(&connection->server->connections, connection, link);
	bufferevent_free(connection->events);
	free(connection);
}

static void send_reply(struct control_connection *connection, json_t *reply)
{
	GALE_AUTO_FREE char *text = json_dumps(reply, JSON_COMPACT);
	evbuffer_add_printf(bufferevent_get_output(connection->events), "%s\n", text);
	json_decref(reply);
	bufferevent_disable(connection->events, EV_READ);
}

static void answer(struct control_connection *connection, const char *line, size_t size)
{
	struct client *client = connection->server->client;
	json_error_t error;
	json_auto_t *request = json_loadb(line, size, 0, &error);
	if (request == NULL) {
		send_reply(connection, reply_refusal("the request is not JSON: %s", error.text));
	} else if (text_is(request, "verb", "end")) {
		connection->awaits_end = true; // server_stop replies
		bufferevent_set_timeouts(connection->events, NULL, NULL);
	} else {
		send_reply(connection, client->call(client, request));
	}
}

static void on_readable(struct bufferevent *events, void *argument)
{
	struct control_connection *connection = argument;
	struct evbuffer *input = bufferevent_get_input(events);
	size_t size;
	char *line = evbuffer_readln(input, &size, EVBUFFER_EOL_LF);
	if (line)
		answer(connection, line, size);
	else if (evbuffer_get_length(input) > REQUEST_MAX)
		send_reply(connection, reply_refusal("the request is over %d bytes", REQUEST_MAX));
	else
		return;
	free(line);
	TAILQ_REMOVE(&connection->server->connections, connection, link);
	TAILQ_INSERT_TAIL(&connection->server->connections, connection, link);
}

// The next request is read only once the last reply has been sent, so that replies cannot pile up
// for a peer that never reads them.
static void on_written(struct bufferevent *events, void *argument)
{
	(void)argument;
	evbuffer_drain(bufferevent_get_input(events), SIZE_MAX);
	bufferevent_enable(events, EV_READ);
}

static void on_closed(struct bufferevent *events, short what, void *connection)
{
	(void)events, (void)what;
	close_connection(connection);
}

// Idle clients must not lock out the next one. This runs in the loop's next turn, so that requests
// which have arrived already are answered first.
static void close_longest_idle(int fd, short what, void *argument)
{
	(void)fd, (void)what;
	struct control_server *server = argument;
	if (server->connection_count < CONNECTIONS_MAX)
		return;
	// A connection that awaits the end is not idle, so it goes only if all are like it.
	struct control_connection *idle = TAILQ_FIRST(&server->connections);
	while (idle->awaits_end && TAILQ_NEXT(idle, link))
		idle = TAILQ_NEXT(idle, link);
	close_connection(idle);
}

static void on_connection(struct evconnlistener *listener, int fd, struct sockaddr *address,
			  int address_size, void *argument)
{
	(void)address, (void)address_size;
	struct control_server *server = argument;
	struct ucred peer;
	socklen_t size = sizeof(peer);
	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0 ||
	    (peer.uid != server->owner && peer.uid != 0)) {
		close(fd);
		return;
	}
	struct control_connection *connection = gale_alloc(1, sizeof(*connection));
	connection->server = server;
	connection->events = bufferevent_socket_new(evconnlistener_get_base(listener), fd,
						    BEV_OPT_CLOSE_ON_FREE);
	TAILQ_INSERT_TAIL(&server->connections, connection, link);
	if (++server->connection_count == CONNECTIONS_MAX) {
		evconnlistener_disable(listener);
		evtimer_add(server->eviction, &(struct timeval){ 0 });
	}

	const struct timeval idle = { .tv_sec = IDLE_SECONDS };
	bufferevent_set_timeouts(connection->events, &idle, &idle);
	bufferevent_setcb(connection->events, on_readable, on_written, on_closed, connection);
	bufferevent_enable(connection->events, EV_READ);
}

static int claim_name(struct control_server *server, const char *name, bool exact)
{
	int fd = folder_open(&server->folder, true);
	if (fd < 0)
		return fd;
	unsigned number = 1;
	do {
		free(server->name);
		server->name =
			number == 1 ? gale_strdup(name) : gale_sprintf("%.64s-%u", name, number);
		number++;
		fd = folder_listen(&server->folder, server->name);
	} while (fd == -EADDRINUSE && !exact);
	if (fd < 0)
		folder_close(&server->folder);
	return fd;
}

struct control_server *server_start(struct event_base *base, struct client *client,
				    const char *name, bool exact, bool *taken, char **why)
{
	struct control_server *server = gale_alloc(1, sizeof(*server));
	server->client = client;
	server->owner = geteuid();

	// The last topology to end removes the folder, which may happen at any point of this.
	int fd = -ENOENT;
	for (unsigned i = 0; i < FOLDER_TRIES && fd == -ENOENT; i++)
		fd = claim_name(server, name, exact);
	*taken = fd == -EADDRINUSE;
	if (fd < 0) {
		*why = *taken ? gale_sprintf("a topology named \"%s\" is already running; choose "
					     "another name, or end it with `gale kill %s`",
					     name, name)
			      : gale_sprintf("cannot use %s: %s", server->folder.path,
					     folder_error(fd));
		free(server->name);
		free(server);
		return NULL;
	}
	server->listener = evconnlistener_new(base, on_connection, server,
					      LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC, 0, fd);
	evconnlistener_set_error_cb(server->listener, event_loop_accept_failed);
	server->eviction = evtimer_new(base, close_longest_idle, server);
	TAILQ_INIT(&server->connections);
	return server;
}

const char *server_name(const struct control_server *server)
{
	return server->name;
}

void server_stop(struct control_server *server)
{
	if (server == NULL)
		return;
	folder_remove(&server->folder, server->name);
	folder_close(&server->folder);
	const int64_t deadline = gale_clock() + ENDING_PATIENCE;
	for (struct control_connection *next = TAILQ_FIRST(&server->connections); next;) {
		struct control_connection *connection = next;
		next = TAILQ_NEXT(connection, link);
		if (connection->awaits_end)
			send_reply(connection, client_ask(server->client, "{ss}", "verb", "end"));
		// The topology may also have drained before the reply to `kill` was sent.
		ending_flush(connection->events, deadline);
		close_connection(connection);
	}
	event_free(server->eviction);
	evconnlistener_free(server->listener);
	free(server->name);
	free(server);
}
