// SPDX-License-Identifier: BSD-3-Clause
// The client of this machine's control sockets. Each request and each reply is a line of JSON.
#include <dirent.h>
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include <gale/buffer.h>
#include <gale/option.h>

#include "control/observe/client.h"
#include "control/observe/fields.h"
#include "control/observe/folder.h"

enum {
	READ_SIZE = 1 << 16,
	LIST_WAIT_MS = 2000,
	STATS_WAIT_MS = 10000,
	CHANGE_WAIT_MS = 120000,
	DRAIN_WAIT_MS = 3000,
};

static bool is_readable(int fd, int wait_ms)
{
	struct pollfd poller = { .fd = fd, .events = POLLIN };
	return TEMP_FAILURE_RETRY(poll(&poller, 1, wait_ms)) > 0;
}

static json_t *exchange(int fd, const char *name, const json_t *request, int wait_ms)
{
	gale_buffer line = { 0 };
	char *text = json_dumps(request, JSON_COMPACT);
	gale_buffer_printf(&line, "%s\n", text);
	free(text);
	ssize_t moved = send(fd, line.data, line.size, MSG_NOSIGNAL);

	line.size = 0;
	while (moved > 0 && (line.size == 0 || line.data[line.size - 1] != '\n')) {
		if (!is_readable(fd, wait_ms)) {
			gale_buffer_free(&line);
			return reply_failure("\"%s\" did not answer within %d s; is its process "
					     "suspended?",
					     name, wait_ms / 1000);
		}
		moved = read(fd, gale_buffer_room(&line, READ_SIZE), READ_SIZE);
		line.size += moved > 0 ? (size_t)moved : 0;
	}
	json_t *reply = json_loadb(line.data, line.size, 0, NULL);
	gale_buffer_free(&line);
	return reply ? reply : reply_failure("\"%s\" ended before it answered", name);
}

static int is_socket_name(const struct dirent *entry)
{
	const char *suffix = strrchr(entry->d_name, '.');
	return suffix && strcmp(suffix, SOCKET_SUFFIX) == 0;
}

// Each entry's d_name is a topology's name. The caller frees the entries and their array.
static int scan_sockets(const struct socket_folder *folder, struct dirent ***entries)
{
	*entries = NULL;
	const int count = scandirat(folder->fd, ".", entries, is_socket_name, versionsort);
	for (int i = 0; i < count; i++)
		*strrchr((*entries)[i]->d_name, '.') = '\0';
	return count;
}

static json_t *list(const struct socket_folder *folder, const json_t *request)
{
	json_t *topologies = json_array(), *stale = json_array();
	struct dirent **entries;
	for (int i = 0, count = scan_sockets(folder, &entries); i < count; free(entries[i++])) {
		const char *name = entries[i]->d_name;
		int fd = folder_connect(folder, name);
		if (fd == -ECONNREFUSED)
			json_array_append_new(stale, lenient_string(name));
		// EAGAIN means that the socket's backlog is full: its process lives, but does not
		// accept.
		if (fd < 0 && fd != -EAGAIN)
			continue;
		json_auto_t *reply = fd < 0 ? NULL : exchange(fd, "", request, LIST_WAIT_MS);
		bool answered = json_array_extend(topologies, member(reply, "topologies")) == 0;
		if (!answered && (fd < 0 || !is_readable(fd, 0)))
			json_array_append_new(topologies,
					      json_pack("{so ss}", "name", lenient_string(name),
							"state", "unresponsive"));
		if (fd >= 0)
			close(fd);
	}
	free(entries);
	return json_pack("{so so}", "topologies", topologies, "stale", stale);
}

static json_t *not_running(const struct socket_folder *folder, const char *name)
{
	gale_speller speller = { .typed = name };
	struct dirent **entries;
	for (int i = 0, count = scan_sockets(folder, &entries); i < count; free(entries[i++]))
		gale_speller_offer(&speller, entries[i]->d_name);
	free(entries);
	return reply_failure("no topology named \"%s\" is running%s", name, speller.hint);
}

struct local_peer {
	int fd;
	const char *name;
};

static json_t *ask_peer(void *context, const json_t *request)
{
	const struct local_peer *peer = context;
	return exchange(peer->fd, peer->name, request,
			text_is(request, "verb", "stats") ? STATS_WAIT_MS : CHANGE_WAIT_MS);
}

static json_t *forward(const struct socket_folder *folder, const json_t *request)
{
	const char *name = text_at(request, "name");
	int fd = folder->fd < 0 ? -ENOENT : folder_connect(folder, name);
	if (fd == -ENOENT)
		return not_running(folder, name);
	if (fd == -ECONNREFUSED)
		return reply_failure("\"%s\" is not running: its process died and left a stale "
				     "socket, which is now removed",
				     name);
	if (fd < 0)
		return reply_failure("cannot reach \"%s\": %s", name, strerror(-fd));

	struct local_peer peer = { fd, name };
	json_t *reply = client_follow(ask_peer(&peer, request), ask_peer, &peer);
	// The server closes the connection only once the topology has ended and its name is free.
	if (text_is(request, "verb", "kill") && !reply_error(reply) &&
	    !is_readable(fd, DRAIN_WAIT_MS))
		json_object_set_new(reply, "note", json_sprintf("\"%s\" is still draining", name));
	close(fd);
	return reply;
}

static json_t *call(struct client *client, const json_t *request)
{
	(void)client;
	struct socket_folder folder;
	int error = folder_open(&folder, false);
	if (error && error != -ENOENT)
		return reply_failure("cannot use %s: %s", folder.path, folder_error(error));
	json_t *reply = text_is(request, "verb", "list") ? list(&folder, request)
							 : forward(&folder, request);
	folder_close(&folder);
	return reply;
}

struct client *client_local(void)
{
	static struct client client = { .call = call };
	return &client;
}
