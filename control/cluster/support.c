// SPDX-License-Identifier: BSD-3-Clause
// Errors, the daemons' log, time and files.
#include "control/cluster/support.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <time.h>
#include <unistd.h>

#include "dataplane/base/clock.h"
#include "dataplane/base/memory.h"

bool set_error(char **error, const char *format, ...)
{
	char *message = FORMAT_ARGUMENTS(format);
	free(*error);
	*error = message;
	return false;
}

void say(const char *format, ...)
{
	char *line = FORMAT_ARGUMENTS(format), stamp[32];
	struct timespec now;
	struct tm parts;
	clock_gettime(CLOCK_REALTIME, &now);
	strftime(stamp, sizeof(stamp), "%FT%T", gmtime_r(&now.tv_sec, &parts));
	fprintf(stderr, "%s.%03dZ %s\n", stamp, (int)(now.tv_nsec / GALE_MILLISECOND), line);
	free(line);
}

int64_t boot_clock(void)
{
	return clock_read(CLOCK_BOOTTIME);
}

void pause_for(int64_t ns)
{
	const struct timespec pause = gale_timespec(ns);
	nanosleep(&pause, NULL);
}

bool flag_at(const json_t *object, const char *key)
{
	return json_is_true(json_object_get(object, key));
}

bool list_has(const json_t *texts, const char *text)
{
	size_t i;
	const json_t *item;
	json_array_foreach(texts, i, item)
		if (json_is_string(item) && strcmp(json_string_value(item), text) == 0)
			return true;
	return false;
}

json_t *json_texts(gale_list texts)
{
	json_t *list = json_array();
	for (size_t i = 0; i < texts.count; i++)
		json_array_append_new(list, lenient_string(texts.items[i]));
	return list;
}

void to_hex(const void *bytes, size_t size, char *text)
{
	for (size_t i = 0; i < size; i++)
		snprintf(text + 2 * i, 3, "%02x", ((const uint8_t *)bytes)[i]);
}

json_t *random_id(void)
{
	uint8_t bytes[6];
	char text[2 * sizeof(bytes) + 1];
	arc4random_buf(bytes, sizeof(bytes));
	to_hex(bytes, sizeof(bytes), text);
	return json_string(text);
}

bool is_plain_name(const char *name)
{
	size_t size = 0;
	while (isalnum((unsigned char)name[size]) || (name[size] && strchr("_-.:[]", name[size])))
		size++;
	return size >= 1 && size <= 128 && name[size] == '\0' && name[0] != '.';
}

bool make_folder(const char *path, char **error)
{
	char *unmade = gale_make_folder(path);
	bool made =
		unmade == NULL || set_error(error, "cannot make %s: %s", unmade, strerror(errno));
	free(unmade);
	return made;
}

bool read_file(const char *path, size_t limit, gale_buffer *content, char **error)
{
	int fault = gale_read_file(path, limit, content);
	return fault == 0 || set_error(error, "cannot read %s: %s", path, strerror(fault));
}

bool write_file(const char *path, const void *data, size_t size, char **error)
{
	char *draft = gale_sprintf("%s.XXXXXX", path);
	int fd = mkostemp(draft, O_CLOEXEC);
	FILE *file = fd < 0 ? NULL : fdopen(fd, "w");
	bool written = file != NULL && fwrite(data, 1, size, file) == size;
	written = file != NULL && fclose(file) == 0 && written && rename(draft, path) == 0;
	if (!written) {
		set_error(error, "cannot write %s: %s", path, strerror(errno));
		unlink(draft);
	}
	free(draft);
	return written;
}

int catch_signals(void)
{
	sigset_t caught;
	sigemptyset(&caught);
	sigaddset(&caught, SIGINT);
	sigaddset(&caught, SIGTERM);
	sigaddset(&caught, SIGCHLD);
	pthread_sigmask(SIG_BLOCK, &caught, NULL);
	return signalfd(-1, &caught, SFD_NONBLOCK | SFD_CLOEXEC);
}

bool asked_to_stop(int signals)
{
	bool stop = false;
	for (struct signalfd_siginfo info; read(signals, &info, sizeof(info)) > 0;)
		stop |= info.ssi_signo != SIGCHLD;
	return stop;
}
