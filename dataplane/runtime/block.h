// SPDX-License-Identifier: BSD-3-Clause
// The zeroed runs of memory that tables and arenas are made of. Small ones come from the heap;
// large ones are mapped, so that they get huge pages and go back to the kernel at once.
#pragma once

#include <gale/arena.h>

enum { HUGE_PAGE = 2 << 20 };

struct block {
	char *data;
	size_t size;
	size_t released; // from the front
	struct locality_range *locality;
};

// False if the account refuses.
bool block_new(struct block *block, gale_account *account, size_t size);

// The next block of something that has `total` bytes so far and needs at least `least` more.
bool block_new_next(struct block *block, gale_account *account, size_t total, size_t least);

// Frees the whole huge pages before `offset`, or all that is left if that is the block's size.
void block_release_to(struct block *block, gale_account *account, size_t offset);

// Frees the next huge page or so, and returns how many bytes that was: 0 if nothing was left.
size_t block_release_some(struct block *block, gale_account *account);
