// SPDX-License-Identifier: BSD-3-Clause
// Reading, trimming and removing what workers leave in their supervisor's folder.
#include "control/cluster/logs.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum { KEPT_SIZE = 256 << 20 };

char *worker_path(const char *home, const json_t *topology, unsigned worker, const char *file)
{
	return gale_sprintf("%s/workers/%s-%s/%u/%s", home, text_at(topology, "name"),
			    text_at(topology, "id"), worker, file);
}

static json_t *read_lines(int fd, off_t offset, bool complete, gale_buffer *lines)
{
	// A run that starts again empties its output.
	if (offset > lseek(fd, 0, SEEK_END))
		offset = 0;
	off_t start = lseek(fd, offset, SEEK_DATA);
	bool skipped = start > offset;
	offset = skipped ? start : offset;
	char *data = gale_buffer_room(lines, LOGS_READ_SIZE);
	ssize_t got = pread(fd, data, LOGS_READ_SIZE, offset);
	if (got < 0)
		return reply_failure("cannot read the log: %s", strerror(errno));

	const char *last = memrchr(data, '\n', got);
	if (got < LOGS_READ_SIZE ? complete : last == NULL)
		lines->size = got;
	else
		lines->size = last != NULL ? last + 1 - data : 0;
	offset += (off_t)lines->size;
	if (skipped && last != NULL)
		gale_buffer_drop(lines, (char *)memchr(data, '\n', got) + 1 - data);
	return json_pack("{sI sb}", "offset", (json_int_t)offset, "skipped", skipped);
}

json_t *logs_read(const char *home, const json_t *request, gale_buffer *lines)
{
	if (!is_plain_name(text_at(request, "name")) || !is_plain_name(text_at(request, "id")) ||
	    !is_plain_name(text_at(request, "file")))
		return reply_refusal("there is no such log");
	GALE_AUTO_FREE char *path =
		worker_path(home, request, integer_at(request, "worker"), text_at(request, "file"));
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return errno == ENOENT ? json_pack("{sb}", "missing", true)
				       : reply_failure("cannot read the log: %s", strerror(errno));
	json_t *reply =
		read_lines(fd, integer_at(request, "offset"), flag_at(request, "complete"), lines);
	close(fd);
	return reply;
}

void logs_trim(const char *home, const json_t *topology, unsigned worker)
{
	static const char *const files[] = { WORKER_OUTPUT, WORKER_LOG };
	for (size_t i = 0; i < GALE_COUNT(files); i++) {
		GALE_AUTO_FREE char *path = worker_path(home, topology, worker, files[i]);
		int fd = open(path, O_WRONLY | O_CLOEXEC);
		if (fd < 0)
			continue;
		off_t excess =
			(lseek(fd, 0, SEEK_END) - KEPT_SIZE) / LOGS_READ_SIZE * LOGS_READ_SIZE;
		if (excess > 0)
			fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, excess);
		close(fd);
	}
}

void logs_sweep(const char *home, const json_t *topologies)
{
	json_auto_t *known = json_object();
	const char *name;
	json_t *topology;
	json_object_foreach((json_t *)topologies, name, topology) {
		GALE_AUTO_FREE char *folder = gale_sprintf("%s-%s", name, text_at(topology, "id"));
		json_object_set_new(known, folder, json_true());
	}
	GALE_AUTO_FREE char *path = gale_sprintf("%s/workers", home);
	sweep_folder(path, known, 0);
}
