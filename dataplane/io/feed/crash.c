// SPDX-License-Identifier: BSD-3-Clause
// Turns the trees that a bolt crashed on into a feed's records, for the spout to store.
// dataplane/runtime/crash.h has the whole scheme.
#include <sys/param.h>
#include <unistd.h>

#include "dataplane/runtime/crash.h"
#include "dataplane/runtime/trees/trees.h"
#include "feed.h"

void gale_feed_on_crash(gale_feed *feed, gale_crash_callback *store)
{
	atomic_fetch_add(&crash_recorders, (store != NULL) - (feed->thread.on_crash != NULL));
	feed->thread.on_crash = store;
}

void gale_parcel_suspect(gale_parcel *public, unsigned record, unsigned crashes)
{
	struct feed_parcel *parcel = (struct feed_parcel *)public;
	if (crashes && !parcel->crashes)
		parcel->crashes = gale_alloc(public->count, 1);
	if (crashes)
		parcel->crashes[record] = MIN(crashes, UINT8_MAX);
}

unsigned gale_parcel_crashes(const gale_parcel *public, unsigned record)
{
	const struct feed_parcel *parcel = (const struct feed_parcel *)public;
	return parcel->crashes ? parcel->crashes[record] : 0;
}

void feed_note_trees(gale_feed *feed, struct feed_parcel *parcel, unsigned first, unsigned count,
		     gale_anchor anchors)
{
	if (!feed->task->component->tracked || anchors == GALE_UNANCHORED)
		return;
	const struct token *tokens = &feed->task->trees->anchors[anchors - GALE_BATCH_MAX];
	if (first < parcel->emitted) {
		parcel->replays[first].root = tokens->root;
		return;
	}
	// Roots are consecutive within a page.
	for (unsigned done = 0, size; done < count; done += size) {
		size = MIN(count - done, PAGE_TREES - tokens[done].root % PAGE_TREES);
		const struct feed_trees trees = { tokens[done].root, first + done, size };
		GALE_APPEND(parcel->trees, parcel->tree_count, trees);
	}
}

static bool find_record(const struct feed_parcel *parcel, uint64_t root, unsigned *record)
{
	for (size_t i = 0; i < parcel->tree_count; i++) {
		const struct feed_trees *trees = &parcel->trees[i];
		*record = trees->first + (root - trees->root);
		if (root - trees->root < trees->count)
			return true;
	}
	for (*record = 0; parcel->replays && *record < parcel->public.count; ++*record)
		if (parcel->replays[*record].root == root)
			return true;
	return false;
}

void feed_store_crash(gale_feed *feed)
{
	const struct crash_suspects *crash = crash_poll();
	if (!crash)
		return;
	gale_suspect suspects[GALE_BATCH_MAX];
	size_t count = 0;
	for (unsigned i = 0, record; crash->engine == feed->task->engine && i < crash->count; i++) {
		struct feed_parcel *parcel;
		TAILQ_FOREACH(parcel, &feed->thread.outstanding, outstanding)
			if (find_record(parcel, crash->roots[i], &record))
				break;
		if (!parcel)
			continue;
		// Being in a batch with others makes a record a suspect, but never more than that.
		const unsigned before = gale_parcel_crashes(&parcel->public, record);
		suspects[count++] =
			(gale_suspect){ &parcel->public, record,
					crash->count == 1 ? before + 1 : MAX(before, 1) };
	}
	if (count)
		feed->thread.on_crash(feed->settings.argument, suspects, count);
	gale_feed_on_crash(feed, NULL);
	for (;;)
		pause();
}
