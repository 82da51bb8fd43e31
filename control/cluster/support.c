// SPDX-License-Identifier: BSD-3-Clause
// Errors, the daemons' log, files, JSON and names.
#include "control/cluster/support.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include <gale/value.h>

#include "dataplane/base/clock.h"
#include "dataplane/base/memory.h"

bool set_error(char **error, const char *format, ...)
{
	char *message = FORMAT_ARGUMENTS(format);
	free(*error);
	*error = message;
	return false;
}

void log_line(const char *format, ...)
{
	GALE_AUTO_FREE char *line = FORMAT_ARGUMENTS(format);
	const gale_time now = { clock_read(CLOCK_REALTIME) };
	fprintf(stderr, "%.23sZ %s\n", gale_show(GALE_TIME, &now).text, line); // to the millisecond
}

void exit_on_error(int error, const char *action)
{
	if (error == 0)
		return;
	log_line("cannot %s: %s", action, strerror(error));
	_exit(EXIT_FAILURE);
}

int64_t boot_clock(void)
{
	return clock_read(CLOCK_BOOTTIME);
}

bool make_folder(const char *path, char **error)
{
	GALE_AUTO_FREE char *failed = gale_make_folder(path);
	return failed == NULL || set_error(error, "cannot make %s: %s", failed, strerror(errno));
}

bool read_file(const char *path, size_t limit, gale_buffer *content, char **error)
{
	int fault = gale_read_file(path, limit, content);
	return fault == 0 || set_error(error, "cannot read %s: %s", path, strerror(fault));
}

bool write_file(const char *path, const void *data, size_t size, char **error)
{
	int fault = gale_replace_file(path, data, size);
	return fault == 0 || set_error(error, "cannot write %s: %s", path, strerror(fault));
}

void sweep_folder(const char *path, const json_t *keep, int min_age)
{
	DIR *folder = opendir(path);
	if (folder == NULL)
		return;
	struct stat status;
	for (const struct dirent *entry; (entry = readdir(folder)) != NULL;) {
		GALE_AUTO_FREE char *inner = gale_sprintf("%s/%s", path, entry->d_name);
		if (entry->d_name[0] != '.' && json_object_get(keep, entry->d_name) == NULL &&
		    lstat(inner, &status) == 0 && time(NULL) - status.st_mtime >= min_age)
			gale_remove_tree(inner);
	}
	closedir(folder);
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

ssize_t list_find(const json_t *list, const json_t *value)
{
	ssize_t i = (ssize_t)json_array_size(list) - 1;
	while (i >= 0 && !json_equal(json_array_get(list, i), value))
		i--;
	return i;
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

bool is_plain_name(const char *name)
{
	size_t size = 0;
	while (isalnum((unsigned char)name[size]) || (name[size] && strchr("_-.:[]", name[size])))
		size++;
	return size >= 1 && size <= 128 && name[size] == '\0' && name[0] != '.';
}

json_t *random_id(void)
{
	return json_sprintf("%06x%06x", arc4random_uniform(1 << 24), arc4random_uniform(1 << 24));
}
