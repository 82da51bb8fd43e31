// SPDX-License-Identifier: BSD-3-Clause
// Heap helpers and the state budget. The helpers end the process when the heap is exhausted, so
// whatever grows with the input must first be reserved from the budget. Release with free().
#pragma once

#include <gale/base.h>

GALE_API void *gale_alloc(size_t count, size_t size); // zeroed
GALE_API void *gale_resize(void *array, size_t count, size_t size);
GALE_API char *gale_strdup(const char *text);
GALE_API char *gale_sprintf(const char *format, ...) GALE_PRINTF(1, 2);

// Makes room for element `count` of an array that only this function has grown.
GALE_API void *gale_grow(void *array, size_t count, size_t size);

#define GALE_APPEND(array, count, ...)                                                             \
	do {                                                                                       \
		(array) = gale_grow((array), (count), sizeof(__typeof__(*(array))));               \
		(array)[(count)++] = (__VA_ARGS__);                                                \
	} while (0)

// Takes bytes from the budget that all tasks of a worker share; false if they are not there.
// It is one atomic operation, from any thread: reserve by the chunk, never by the tuple.
GALE_API bool gale_reserve(gale_task *task, size_t bytes);
GALE_API void gale_unreserve(gale_task *task, size_t bytes);
GALE_API size_t gale_budget(const gale_task *task);

// Returns once no callback that began before the call is still running, so that what was just
// replaced can be freed (RCU). It blocks: call it from an I/O thread.
GALE_API void gale_synchronize(void);
