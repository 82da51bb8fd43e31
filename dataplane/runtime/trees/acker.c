// SPDX-License-Identifier: BSD-3-Clause
// The acker's table. Updates may come in any order: every edge id is XORed in twice, so only the
// whole of a tree's updates sums to zero. Timeouts and duplicate verdicts are the owner's concern.
#include "dataplane/runtime/trees/acker.h"

#include "dataplane/runtime/engine.h"
#include "dataplane/runtime/trees/pages.h"
#include "dataplane/runtime/trees/update.h"

struct acker_page {
	struct page page;
	bool opened; // its owner has opened it; a bolt's update may arrive before that
	bool swept; // it was still unopened at the last tick
	bool has_parked; // it was made larger, with room for `parked`
	uint64_t values[PAGE_TREES];
	uint64_t parked[]; // the XOR of the ids of those tuples that wait in windows
};

#define PARKING_PAGE_SIZE (sizeof(struct acker_page) + PAGE_TREES * sizeof(uint64_t))

struct tree_owner {
	uint64_t newest_page; // the last that it opened, or 0
	uint32_t incarnation;
};

struct acker {
	struct pages pages;
	struct tree_owner *owners; // by task id
	uint32_t owner_limit;

	// Verdicts for one owner, not yet sent.
	struct update verdicts[GALE_BATCH_MAX];
	unsigned verdict_count;
	uint32_t owner;
};

static void send_verdicts(gale_task *task, struct acker *acker)
{
	const gale_task *owner = engine_task(task->engine, acker->owner);
	const struct selection rows = { .rows = (const char *)acker->verdicts,
					.count = acker->verdict_count };
	// The owner has one verdict edge from each acker.
	for (unsigned i = 0; owner && rows.count && i < owner->verdict_count; i++)
		if (owner->verdicts[i]->producer == task)
			edge_send(owner->verdicts[i], &rows);
	gale_count(&task->stats->emitted, rows.count);
	acker->verdict_count = 0;
}

static void add_verdict(gale_task *task, struct acker *acker, struct update verdict)
{
	if (root_owner(verdict.root) != acker->owner) {
		send_verdicts(task, acker);
		acker->owner = root_owner(verdict.root);
	}
	acker->verdicts[acker->verdict_count++] = verdict;
}

static struct tree_owner *owner_of(struct acker *acker, uint64_t root)
{
	while (acker->owner_limit <= root_owner(root))
		GALE_APPEND(acker->owners, acker->owner_limit, (struct tree_owner){ 0 });
	return &acker->owners[root_owner(root)];
}

static bool same_incarnation(uint64_t page, uint64_t other)
{
	return (page ^ other) <= PAGE_SERIAL_MASK;
}

// A page that is not in the table has been retired if its owner has opened a later one since.
static struct acker_page *add_unless_retired(struct acker *acker, uint64_t root)
{
	const uint64_t number = root_page(root), newest = owner_of(acker, root)->newest_page;
	if (same_incarnation(number, newest) &&
	    ((newest - number) & PAGE_SERIAL_MASK) <= PAGE_SERIAL_MASK / 2)
		return NULL;
	return pages_add(&acker->pages, number, sizeof(struct acker_page));
}

// Removes the pages of the same incarnation as the page `gone`. If that is 0, it removes those that
// have stayed unopened since the last call.
static void sweep(struct acker *acker, uint64_t gone)
{
	GALE_AUTO_FREE uint64_t *numbers = pages_numbers(&acker->pages);
	for (size_t i = 0, count = acker->pages.count; i < count; i++) {
		struct acker_page *page = pages_find(&acker->pages, numbers[i]);
		if (gone ? same_incarnation(numbers[i], gone) : page->swept && !page->opened)
			pages_remove(&acker->pages, &page->page);
		else if (!gone)
			page->swept = true;
	}
}

static void open_page(struct acker *acker, uint64_t root, uint32_t incarnation)
{
	const uint64_t number = root_page(root);
	struct tree_owner *owner = owner_of(acker, root);
	if (owner->newest_page && owner->incarnation != incarnation)
		sweep(acker, owner->newest_page);
	*owner = (struct tree_owner){ number, incarnation };
	struct acker_page *page = pages_find(&acker->pages, number);
	if (!page)
		page = pages_add(&acker->pages, number, sizeof *page);
	page->opened = true;
}

static void check_parked(gale_task *task, struct acker *acker, const struct acker_page *page,
			 uint64_t root)
{
	const uint64_t parked = page->parked[root % PAGE_TREES];
	if (parked && parked == (page->values[root % PAGE_TREES] & ARGUMENT_MASK))
		add_verdict(task, acker, control_update(UPDATE_PARK, root, 0));
}

static void apply_park(gale_task *task, struct acker *acker, struct update update)
{
	struct acker_page *page = pages_find(&acker->pages, root_page(update.root))
					  ?: add_unless_retired(acker, update.root);
	if (!page)
		return;
	if (!page->has_parked) {
		const struct acker_page old = *page;
		pages_remove(&acker->pages, &page->page);
		page = pages_add(&acker->pages, old.page.number, PARKING_PAGE_SIZE);
		page->opened = old.opened;
		page->has_parked = true;
		memcpy(page->values, old.values, sizeof old.values);
	}
	page->parked[update.root % PAGE_TREES] ^= update_argument(update);
	check_parked(task, acker, page, update.root);
}

static void apply_control(gale_task *task, struct acker *acker, struct update update)
{
	struct page *page;
	switch (update_kind(update)) {
	case UPDATE_PARK:
		apply_park(task, acker, update);
		break;
	case UPDATE_OPEN:
		open_page(acker, update.root, update_argument(update));
		break;
	case UPDATE_RETIRE:
		page = pages_find(&acker->pages, root_page(update.root));
		if (page)
			pages_remove(&acker->pages, page);
		break;
	default:
		add_verdict(task, acker, update);
	}
}

// Applies the updates at the front that one verdict can cover, and returns how many there were.
// Which of them complete their trees cannot be predicted, so nothing branches on that.
static unsigned apply_run(gale_task *task, struct acker *acker, const struct update *updates,
			  unsigned count)
{
	const uint64_t first = updates[0].root / VERDICT_TREES * VERDICT_TREES;
	struct acker_page *page =
		pages_find(&acker->pages, root_page(first)) ?: add_unless_retired(acker, first);
	if (!page)
		return 1;

	uint64_t *values = &page->values[first % PAGE_TREES], complete = 0;
	const bool has_parked = page->has_parked;
	unsigned i = 0;
	for (uint64_t tree; i < count && (tree = updates[i].root - first) < VERDICT_TREES; i++) {
		const uint64_t value = values[tree] ^= updates[i].value;
		complete |= (uint64_t)!value << tree;
		if (has_parked && value)
			check_parked(task, acker, page, updates[i].root);
	}
	if (complete)
		add_verdict(task, acker, (struct update){ first, complete });
	return i;
}

static unsigned execute(gale_task *task, const void *rows, unsigned count)
{
	struct acker *acker = gale_state(task);
	const struct update *updates = rows;
	for (unsigned i = 0; i < count;) {
		if (update_kind(updates[i]) == UPDATE_XOR)
			i += apply_run(task, acker, updates + i, count - i);
		else
			apply_control(task, acker, updates[i++]);
	}
	send_verdicts(task, acker);
	return count;
}

// Only a lost worker leaves pages that nobody opens.
static bool prepare(gale_task *task)
{
	const int64_t timeout = task->engine->graph->timeout;
	if (timeout && task->engine->share.worker_of)
		gale_tick_every(task, timeout + 60 * GALE_SECOND);
	return true;
}

static void tick(gale_task *task)
{
	sweep(gale_state(task), 0);
}

static void cleanup(gale_task *task)
{
	struct acker *acker = gale_state(task);
	pages_free(&acker->pages);
	free(acker->owners);
}

size_t acker_page_count(gale_task *acker)
{
	return ((struct acker *)gale_state(acker))->pages.count;
}

uint64_t acker_entry(gale_task *acker, uint64_t root)
{
	const struct acker_page *page =
		pages_find(&((struct acker *)gale_state(acker))->pages, root_page(root));
	return page ? page->values[root % PAGE_TREES] : 0;
}

const gale_type acker_type = {
	.name = "acker",
	.help = "Tracks tuple trees",
	.traits = GALE_UNORDERED,
	.input = GALE_FIELDS(struct update, root, value),
	.state_size = sizeof(struct acker),
	.prepare = prepare,
	.execute = execute,
	.tick = tick,
	.cleanup = cleanup,
};
