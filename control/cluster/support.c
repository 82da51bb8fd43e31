// SPDX-License-Identifier: BSD-3-Clause
// Errors, the daemons' log, time and names.
#include "control/cluster/support.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdlib.h>
#include <time.h>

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
