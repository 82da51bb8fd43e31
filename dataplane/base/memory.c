// SPDX-License-Identifier: BSD-3-Clause
// Heap helpers that do not return on failure.
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <gale/memory.h>

#include "dataplane/base/log.h"
#include "dataplane/base/memory.h"

static void *must(void *memory)
{
	if (!memory) {
		static const char message[] = "gale: out of memory\n";
		log_write(message, strlen(message));
		log_flush();
		_Exit(EXIT_FAILURE);
	}
	return memory;
}

void *gale_alloc(size_t count, size_t size)
{
	return must(calloc(count ?: 1, size ?: 1));
}

void *gale_resize(void *array, size_t count, size_t size)
{
	return must(reallocarray(array, count ?: 1, size ?: 1));
}

void *gale_grow(void *array, size_t count, size_t size)
{
	// The capacity is the next power of two, so it need not be stored.
	const bool full = (count & (count - 1)) == 0;
	return full ? gale_resize(array, count ? 2 * count : 1, size) : array;
}

char *gale_strdup(const char *text)
{
	return must(strdup(text));
}

char *gale_sprintf(const char *format, ...)
{
	return FORMAT_ARGUMENTS(format);
}

void *alloc_lines(size_t size)
{
	size = round_up(size ?: 1, CACHE_LINE);
	return memset(must(aligned_alloc(CACHE_LINE, size)), 0, size);
}

char *format_list(const char *format, va_list arguments)
{
	char *text;
	return must(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}
