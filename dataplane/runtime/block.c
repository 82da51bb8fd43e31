// SPDX-License-Identifier: BSD-3-Clause
// Blocks of budgeted memory.
#include "dataplane/runtime/block.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include <gale/memory.h>

#include "dataplane/base/thread.h"
#include "dataplane/runtime/locality.h"
#include "dataplane/runtime/task.h"

enum {
	// Past this total, a huge page costs less than the small ones' faults and TLB misses.
	HUGE_FROM = 512 << 10,
	EAGERLY_HUGE_FROM = 32 << 10,
	// What is tried when a full-size block does not fit the budget.
	REMNANT = 32 << 10,
};

// Once a huge page's range has a small page, later faults there are small too, and it is left to
// khugepaged to join them.
static void start_with_small_pages(char *data, size_t size)
{
	madvise(data, size, MADV_NOHUGEPAGE);
	for (size_t at = 0; at < size; at += HUGE_PAGE)
		*(volatile char *)(data + at) = 0;
}

static char *map_huge(size_t size, bool eager)
{
	char *wide = mmap(NULL, size + HUGE_PAGE, PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (wide == MAP_FAILED)
		return NULL;
	size_t lead = -(uintptr_t)wide % HUGE_PAGE;
	if (lead)
		munmap(wide, lead);
	munmap(wide + lead + roundup(size, (size_t)getpagesize()), HUGE_PAGE - lead);
	if (!eager)
		start_with_small_pages(wide + lead, size);
	madvise(wide + lead, size, MADV_HUGEPAGE);
	return wide + lead;
}

// To zero a large block that it has used before, jemalloc's calloc gives the pages back, and each
// then faults again. That would be a third of the cost of short windows.
static char *alloc_zeroed(size_t size)
{
	return size > HUGE_FROM ? gale_alloc(1, size) : memset(gale_resize(NULL, 1, size), 0, size);
}

// A rebalance shares its lcores with other tasks, which the fault of a huge page would hold up.
static bool is_eager(const gale_account *account)
{
	return account->eager_huge_pages &&
	       !(thread_is_lcore && account->task && account->task->frozen);
}

bool block_new(struct block *block, gale_account *account, size_t size)
{
	if (!gale_charge(account, size))
		return false;
	char *data = size < HUGE_PAGE ? alloc_zeroed(size) : map_huge(size, is_eager(account));
	if (!data) {
		gale_refund(account, size);
		return false;
	}
	*block = (struct block){ .data = data,
				 .size = size,
				 .locality = locality_add(account->task, data, size) };
	return true;
}

static size_t huge_from(const gale_account *account)
{
	// A small budget is not to be used up by the empty parts of huge pages.
	if (account->task && gale_budget(account->task) < 128 * (size_t)HUGE_PAGE)
		return 8 * (size_t)HUGE_PAGE;
	return account->eager_huge_pages ? EAGERLY_HUGE_FROM : HUGE_FROM;
}

bool block_new_next(struct block *block, gale_account *account, size_t total, size_t least)
{
	size_t size = total >= huge_from(account) ? HUGE_PAGE : MIN(total, HUGE_FROM);
	if (size > MAX(least, REMNANT) && block_new(block, account, size))
		return true;
	return block_new(block, account, MAX(least, MIN(size, REMNANT)));
}

// munmap keeps the lcores from mapping memory for as long as it frees pages. So another thread, as
// after a rebalance, first frees them in a way that does not.
static void unmap(char *data, size_t size)
{
	if (!thread_is_lcore)
		madvise(data, size, MADV_DONTNEED);
	munmap(data, size);
}

void block_release_to(struct block *block, gale_account *account, size_t offset)
{
	if (offset < block->size)
		offset -= offset % HUGE_PAGE;
	if (offset <= block->released)
		return;
	size_t bytes = offset - block->released;
	// A block that is being released is not worth moving.
	locality_remove(block->locality);
	block->locality = NULL;
	if (block->size < HUGE_PAGE)
		free(block->data);
	else
		unmap(block->data + block->released, bytes);
	block->released = offset;
	gale_refund(account, bytes);
}

size_t block_release_some(struct block *block, gale_account *account)
{
	size_t before = block->released;
	block_release_to(block, account, MIN(before + HUGE_PAGE, block->size));
	return block->released - before;
}
