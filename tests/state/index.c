// SPDX-License-Identifier: BSD-3-Clause
// A table's index, with tags that crowd into few buckets, as a table's own hash hardly ever gives.
#include <criterion/criterion.h>
#include <stdlib.h>

#include <gale/memory.h>

#include "dataplane/state/index.h"
#include "tests/state/random.h"

// Returns the bucket that holds the ref, and sets *slot. Else it returns where the probe ends.
static struct index_bucket *probe(const struct table_index *index, uint32_t tag, uint32_t ref,
				  int *slot)
{
	for (struct index_bucket *bucket = index_home(index, tag);; bucket++) {
		for (*slot = 0; *slot < BUCKET_SLOTS; ++*slot)
			if (bucket_matches(bucket, tag) >> *slot & 1 && bucket->refs[*slot] == ref)
				return bucket;
		*slot = -1;
		if (!bucket_is_full(bucket))
			return bucket;
	}
}

Test(index, crowded_tags_are_found_while_it_grows_and_loses_keys)
{
	enum { REFS = 60000, CROWDS = 1500, STEPS = 1500000 };
	gale_account account = { 0 };
	struct table_index index;
	index_init(&index);
	uint32_t *tags = gale_alloc(REFS + 1, sizeof(*tags)); // 0 for a ref that is not in it
	uint64_t random = 1;
	size_t count = 0, removed_in_growth = 0, wrong = 0;
	for (unsigned step = 0; step < STEPS; step++) {
		const uint32_t ref = 1 + random_below(&random, REFS);
		int slot;
		if (index_is_growing(&index))
			index_keep_growing(&index, &account, 1);
		if (tags[ref]) {
			struct index_bucket *bucket = probe(&index, tags[ref], ref, &slot);
			wrong += slot < 0;
			if (slot < 0 || random_below(&random, 2))
				continue;
			index_remove(&index, bucket, (unsigned)slot);
			probe(&index, tags[ref], ref, &slot);
			wrong += slot >= 0;
			removed_in_growth += index_is_growing(&index);
			tags[ref] = 0;
			count--;
			continue;
		}
		uint64_t crowd = random_below(&random, CROWDS);
		const uint32_t tag =
			index_tag((uint32_t)random_next(&crowd) + random_below(&random, 64));
		struct index_bucket *end =
			index_reserve(&index, &account, tag, probe(&index, tag, ref, &slot));
		if (end) {
			index_fill(&index, end, tags[ref] = tag, ref);
			count++;
		}
	}
	cr_assert_eq(wrong, 0);
	cr_assert_eq(index.count, count);
	cr_assert_gt(count, REFS / 2);
	cr_assert_gt(removed_in_growth, 100);
	while (index_release_some(&index, &account))
		;
	cr_assert_eq(account.used, 0);
	free(tags);
}
