// SPDX-License-Identifier: BSD-3-Clause
// The growable buffer's slow paths.
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include <gale/buffer.h>
#include <gale/memory.h>

void gale_buffer_grow(gale_buffer *buffer, size_t more)
{
	size_t needed = buffer->size + more + 1;
	buffer->capacity = 2 * buffer->capacity > needed ? 2 * buffer->capacity : needed;
	buffer->data = gale_resize(buffer->data, buffer->capacity + GALE_VIEW_PADDING, 1);
}

void gale_buffer_free(gale_buffer *buffer)
{
	free(buffer->data);
	*buffer = (gale_buffer){ 0 };
}

void gale_buffer_printf(gale_buffer *buffer, const char *format, ...)
{
	for (size_t room = 128;;) {
		va_list arguments;
		va_start(arguments, format);
		int size = vsnprintf(gale_buffer_room(buffer, room), room + 1, format, arguments);
		va_end(arguments);
		if (size < 0)
			return;
		if ((size_t)size <= room) {
			buffer->size += (size_t)size;
			return;
		}
		room = (size_t)size;
	}
}

void gale_buffer_drop(gale_buffer *buffer, size_t count)
{
	buffer->size -= count;
	if (count)
		memmove(buffer->data, buffer->data + count, buffer->size);
}
