// SPDX-License-Identifier: BSD-3-Clause
// Memory for state that grows with the input. It comes from the budget, so asking can fail, and
// goes back a piece at a time, so that dropping gigabytes need not stall an lcore. An account and
// all that draws on it belong to one task.
#pragma once

#include <gale/base.h>

// Draws on the budget in steps, for any number of tables and arenas: (gale_account){ task }.
// It needs no closing.
typedef struct {
	gale_task *task; // NULL to stay outside the budget
	size_t limit; // a bound of its own, or 0
	bool overdraw; // while set, nothing is refused
	// For work where throughput is all: large blocks get huge pages at once, though the fault
	// of one can take milliseconds. Otherwise the kernel gives them to what lives long.
	bool eager_huge_pages;
	size_t used, reserved;
} gale_account;

// False, with nothing taken, past the budget or the limit.
GALE_API bool gale_charge(gale_account *account, size_t bytes);
GALE_API void gale_refund(gale_account *account, size_t bytes);

// For a run that cannot go on without more state: aborts it, naming the budget. `advice` says
// what else would help. Returns false.
GALE_API bool gale_abort_over_budget(gale_task *task, const char *advice);

// Many small objects that are mostly freed together. An empty arena takes no memory:
// (gale_arena){ &account }.
typedef struct {
	gale_account *account;
	struct gale_arena_store *store;
} gale_arena;

// Zeroed and aligned to 8 bytes; NULL if the account refuses.
GALE_API void *gale_arena_alloc(gale_arena *arena, size_t size);
// Lets the arena use an object's memory again. `size` is the one it was made with.
GALE_API void gale_arena_recycle(gale_arena *arena, void *object, size_t size);

// Frees a few megabytes at most, and returns true once the arena is empty. Until then it is good
// for nothing but further calls of this or gale_arena_clear.
GALE_API bool gale_arena_dismantle(gale_arena *arena);
GALE_API void gale_arena_clear(gale_arena *arena);
