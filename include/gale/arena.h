// SPDX-License-Identifier: BSD-3-Clause
// Accounts and arenas provide memory for state that grows with the input. It counts against the
// budget (--memory), so allocation can fail. It is freed in pieces, so that dropping gigabytes does
// not stall an lcore. An account, and every table and arena that uses it, belongs to one task.
#pragma once

#include <gale/base.h>

// An account reserves from the budget in steps, on behalf of any number of tables and arenas.
// Initialise it as (gale_account){ task }. It needs no clean-up.
typedef struct {
	gale_task *task; // NULL to stay outside the budget
	size_t limit; // the account's own limit in bytes, or 0 for none
	bool overdraw; // while this is set, every charge succeeds
	// Gives large blocks huge pages at once, which is best for throughput, though one fault can
	// take milliseconds. Otherwise khugepaged later collapses the blocks that live long.
	bool eager_huge_pages;
	size_t used, reserved;
} gale_account;

// Returns false, and charges nothing, if the bytes would exceed the budget or the limit.
GALE_API bool gale_charge(gale_account *account, size_t bytes);
GALE_API void gale_refund(gale_account *account, size_t bytes);

// Whether the account uses more than its limit or the budget has room for now, as it can after
// `overdraw`. Its owner should then free what it can.
GALE_API bool gale_is_overdrawn(gale_account *account);

// Aborts a run that needs more state than fits, with a message that names the budget. `advice` says
// what would help besides raising it. Returns false.
GALE_API bool gale_abort_over_budget(gale_task *task, const char *advice);

// An arena allocates many small objects that are mostly freed together. Initialise it as
// (gale_arena){ &account }; it takes no memory while empty.
typedef struct {
	gale_account *account;
	struct gale_arena_store *store;
} gale_arena;

// Returns zeroed memory aligned to 8 bytes, or NULL if the account cannot be charged.
GALE_API void *gale_arena_alloc(gale_arena *arena, size_t size);
// Frees one object for the arena to reuse. `size` must be the size that it was allocated with.
GALE_API void gale_arena_recycle(gale_arena *arena, void *object, size_t size);

// gale_arena_dismantle frees a few megabytes at most, and returns true once the arena is empty; do
// not allocate until then. gale_arena_clear frees everything at once.
GALE_API bool gale_arena_dismantle(gale_arena *arena);
GALE_API void gale_arena_clear(gale_arena *arena);
