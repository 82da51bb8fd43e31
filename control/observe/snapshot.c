// SPDX-License-Identifier: BSD-3-Clause
// The memory of a snapshot: its texts and lists.
#include "control/observe/members.h"
#include "dataplane/base/memory.h"

void snapshot_free(struct snapshot *snapshot)
{
	if (snapshot)
		arena_free(&snapshot->arena);
	free(snapshot);
}

void *snapshot_find(const void *untyped, size_t item_size, const char *name)
{
	const member_list *list = untyped;
	for (size_t i = 0; i < list->count; i++)
		if (strcmp(*(const char **)(list->items + i * item_size), name) == 0)
			return list->items + i * item_size;
	return NULL;
}

void *snapshot_append(struct snapshot *snapshot, void *untyped, size_t item_size)
{
	member_list *list = untyped;
	const size_t used = list->count * item_size;
	// The capacity is the next power of two, so it need not be stored.
	if ((list->count & (list->count - 1)) == 0) {
		char *items = arena_alloc(&snapshot->arena, used ? 2 * used : item_size);
		list->items = used ? memcpy(items, list->items, used) : items;
	}
	list->count++;
	return memset(list->items + used, 0, item_size);
}

const char *snapshot_text(struct snapshot *snapshot, const char *format, ...)
{
	GALE_AUTO_FREE char *text = FORMAT_ARGUMENTS(format);
	const size_t size = strlen(text) + 1;
	return memcpy(arena_bytes(&snapshot->arena, size), text, size);
}
