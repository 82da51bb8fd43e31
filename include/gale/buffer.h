// SPDX-License-Identifier: BSD-3-Clause
// A growable run of bytes. Zero-initialise one; set `size` to 0 to use it again.
#pragma once

#include <gale/schema.h>

// Once there is data, GALE_VIEW_PADDING readable bytes follow the capacity.
typedef struct {
	char *data;
	size_t size, capacity;
} gale_buffer;

// Frees a local buffer when it goes out of scope.
#define GALE_AUTO_BUFFER __attribute__((cleanup(gale_buffer_free)))

GALE_API void gale_buffer_grow(gale_buffer *buffer, size_t more);
GALE_API void gale_buffer_free(gale_buffer *buffer); // and leaves it empty

// Returns where up to `more` bytes can be written. Add the number that you write to `size`.
static inline char *gale_buffer_room(gale_buffer *buffer, size_t more)
{
	if (__builtin_expect(buffer->capacity - buffer->size <= more, 0))
		gale_buffer_grow(buffer, more);
	return buffer->data + buffer->size;
}

static inline void gale_buffer_add(gale_buffer *buffer, const void *data, size_t size)
{
	if (size)
		memcpy(gale_buffer_room(buffer, size), data, size);
	buffer->size += size;
}

static inline void gale_buffer_add_string(gale_buffer *buffer, const char *string)
{
	gale_buffer_add(buffer, string, strlen(string));
}

static inline void gale_buffer_add_char(gale_buffer *buffer, char byte)
{
	*gale_buffer_room(buffer, 1) = byte;
	buffer->size++;
}

GALE_API void gale_buffer_printf(gale_buffer *buffer, const char *format, ...) GALE_PRINTF(2, 3);

// Removes bytes from the front.
GALE_API void gale_buffer_drop(gale_buffer *buffer, size_t count);

// The content with a NUL after it, which `size` does not count.
static inline char *gale_buffer_string(gale_buffer *buffer)
{
	*gale_buffer_room(buffer, 1) = '\0';
	return buffer->data;
}
