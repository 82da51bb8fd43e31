// SPDX-License-Identifier: BSD-3-Clause
// A run's last reply, and its delivery.
#include "control/observe/ending.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

#include <event2/buffer.h>
#include <event2/bufferevent.h>

#include "control/observe/fields.h"
#include "control/worker/worker.h"

json_t *ending_describe(gale_worker *worker, struct client *client)
{
	const char *failure = atomic_load(&worker->engine.failure);
	const char *state = failure                              ? "failed"
			    : atomic_load(&worker->told_to_stop) ? "killed"
								 : "finished";
	json_t *stats = client_ask(client, "{ss sb}", "verb", "stats", "history", true);
	return json_pack("{s{ss ss so*} so so}", "end", "state", state, "time",
			 text_at(stats, "time"), "why", failure ? lenient_string(failure) : NULL,
			 "stats", stats, "results", client_ask(client, "{ss}", "verb", "results"));
}

void ending_flush(struct bufferevent *connection, int64_t deadline)
{
	struct evbuffer *output = bufferevent_get_output(connection);
	struct pollfd peer = { .fd = bufferevent_getfd(connection), .events = POLLOUT };
	const unsigned char *data = evbuffer_pullup(output, -1);
	for (size_t left = evbuffer_get_length(output); left;) {
		const ssize_t sent = send(peer.fd, data, left, MSG_NOSIGNAL);
		const int wait_ms = (int)((deadline - gale_clock()) / GALE_MILLISECOND);
		if (sent > 0) {
			data += sent;
			left -= (size_t)sent;
		} else if (errno == EAGAIN && wait_ms > 0) {
			poll(&peer, 1, wait_ms);
		} else {
			return;
		}
	}
}
