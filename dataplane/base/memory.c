// SPDX-License-Identifier: BSD-3-Clause
// Heap helpers that do not return on failure.
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <gale/memory.h>

#include "dataplane/base/log.h"
#include "dataplane/base/memory.h"

// Where pages are larger, what is allocated here shares them, and is not worth a whole one.
enum { SMALLEST_PAGE = 4096 };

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

static void *alloc_units(size_t size, size_t unit)
{
	size = round_up(size ?: 1, unit);
	return memset(must(aligned_alloc(unit, size)), 0, size);
}

void *alloc_lines(size_t size)
{
	return alloc_units(size, CACHE_LINE);
}

void *alloc_pages(size_t size)
{
	return alloc_units(size, SMALLEST_PAGE);
}

char *format_list(const char *format, va_list arguments)
{
	char *text;
	return must(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}
