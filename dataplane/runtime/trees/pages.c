// SPDX-License-Identifier: BSD-3-Clause
// A chained table that grows and shrinks with the pages in use.
#include "dataplane/runtime/trees/pages.h"

#include "dataplane/base/memory.h"

enum { FEWEST_BUCKETS = 16 };

static struct page **bucket_of(const struct pages *pages, uint64_t number)
{
	return &pages->buckets[number * 0x9e3779b97f4a7c15 >> 32 & (pages->bucket_count - 1)];
}

static void link_page(struct pages *pages, struct page *page)
{
	struct page **bucket = bucket_of(pages, page->number);
	page->next = *bucket;
	*bucket = page;
}

static void resize(struct pages *pages, size_t bucket_count)
{
	const struct pages old = *pages;
	pages->buckets = gale_alloc(bucket_count, sizeof(struct page *));
	pages->bucket_count = bucket_count;
	for (size_t i = 0; i < old.bucket_count; i++) {
		for (struct page *page = old.buckets[i], *next; page; page = next) {
			next = page->next;
			link_page(pages, page);
		}
	}
	free(old.buckets);
}

struct page *pages_search(struct pages *pages, uint64_t number)
{
	struct page *page = pages->count ? *bucket_of(pages, number) : NULL;
	while (page && page->number != number)
		page = page->next;
	return pages->recent = page;
}

void *pages_add(struct pages *pages, uint64_t number, size_t size)
{
	if (pages->count++ == pages->bucket_count)
		resize(pages, pages->bucket_count ? 2 * pages->bucket_count : FEWEST_BUCKETS);
	struct page *page = gale_alloc(1, size);
	page->number = number;
	link_page(pages, page);
	return pages->recent = page;
}

void pages_remove(struct pages *pages, struct page *page)
{
	struct page **link = bucket_of(pages, page->number);
	while (*link != page)
		link = &(*link)->next;
	*link = page->next;
	free(page);
	pages->recent = NULL;
	if (--pages->count < pages->bucket_count / 8 && pages->bucket_count > FEWEST_BUCKETS)
		resize(pages, pages->bucket_count / 2);
}

void pages_free(struct pages *pages)
{
	for (size_t i = 0; i < pages->bucket_count; i++) {
		for (struct page *page = pages->buckets[i], *next; page; page = next) {
			next = page->next;
			free(page);
		}
	}
	free(pages->buckets);
	*pages = (struct pages){ 0 };
}

uint64_t *pages_numbers(const struct pages *pages)
{
	uint64_t *numbers = gale_alloc(pages->count, sizeof *numbers), *next = numbers;
	for (size_t i = 0; i < pages->bucket_count; i++)
		for (const struct page *page = pages->buckets[i]; page; page = page->next)
			*next++ = page->number;
	return numbers;
}
