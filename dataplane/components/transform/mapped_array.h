// SPDX-License-Identifier: BSD-3-Clause
// A growing run of bytes that is charged to an account. It grows with mremap, because realloc would
// need the old and the new copy at once, and the allocator would keep the old one for a while.
#pragma once

#include <gale/arena.h>

// Initialise it as (struct mapped_array){ &account }.
struct mapped_array {
	gale_account *account;
	char *data;
	size_t size, capacity;
};

// Returns where `more` bytes can be written, or NULL if the account cannot be charged. Add the
// number that you write to `size`.
void *mapped_array_room(struct mapped_array *array, size_t more);
void mapped_array_free(struct mapped_array *array);
