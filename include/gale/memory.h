// SPDX-License-Identifier: BSD-3-Clause
// Heap helpers and the memory budget. The helpers end the process if the heap is exhausted, so
// first reserve from the budget whatever grows with the input. Release their results with free().
#pragma once

#include <stdlib.h>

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

// Reserves bytes from the budget that a worker's tasks share, or returns false. Any thread may call
// it. It is an atomic operation on a shared counter, so reserve in chunks, never for each tuple.
GALE_API bool gale_reserve(gale_task *task, size_t bytes);
GALE_API void gale_unreserve(gale_task *task, size_t bytes);
GALE_API size_t gale_budget(const gale_task *task);

// Waits for an RCU grace period: until every callback that began before this call has returned.
// Data that was just replaced can then be freed. It blocks, so call it from an I/O thread.
GALE_API void gale_synchronize(void);

// Frees a local pointer when it goes out of scope. It applies to every variable of its declaration.
#define GALE_AUTO_FREE __attribute__((cleanup(gale_free_pointee)))

static inline void gale_free_pointee(void *pointer)
{
	free(*(void **)pointer);
}
