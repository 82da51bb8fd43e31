// SPDX-License-Identifier: BSD-3-Clause
// Finds pages of trees by number. A page is any struct that begins with a struct page.
#pragma once

#include <stddef.h>
#include <stdint.h>

struct page {
	uint64_t number;
	struct page *next;
};

// Zeroed, it is empty.
struct pages {
	struct page **buckets;
	size_t bucket_count, count;
	struct page *recent;
};

struct page *pages_search(struct pages *pages, uint64_t number);
void *pages_add(struct pages *pages, uint64_t number, size_t size); // zeroed
void pages_remove(struct pages *pages, struct page *page); // and frees it
void pages_free(struct pages *pages);

// The numbers of all pages, on the heap, for a walk during which pages come and go.
uint64_t *pages_numbers(const struct pages *pages);

// Neighbouring messages are nearly always about one page.
static inline void *pages_find(struct pages *pages, uint64_t number)
{
	if (pages->recent && pages->recent->number == number)
		return pages->recent;
	return pages_search(pages, number);
}
