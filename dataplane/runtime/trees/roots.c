// SPDX-License-Identifier: BSD-3-Clause
// The trees that a task owns: their ids, verdicts and timeouts. Each is resolved exactly once,
// here, whatever the ackers send.
#include <inttypes.h>
#include <sys/param.h>

#include "dataplane/base/clock.h"
#include "dataplane/runtime/call.h"
#include "dataplane/runtime/engine.h"
#include "dataplane/runtime/stores/barrier.h"
#include "dataplane/runtime/stream.h"
#include "dataplane/runtime/trees/trees.h"

// A tree times out at most 1/32 of the timeout late.
enum { SCANS_PER_TIMEOUT = 32 };
#define LONGEST_SCAN_PERIOD (100 * GALE_MILLISECOND)

// Pending trees may take a quarter of the state budget.
enum { BUDGET_PARTS = 4 };

#define STALL_REPORT_AFTER (20 * GALE_SECOND)
#define STALL_MESSAGE                                                                              \
	"it cannot go on, because windows or sinks hold %" PRIu64                                  \
	" of its trees and the budget has room for no more; raise --memory"

struct tree {
	uint64_t id;
	int64_t born; // gale_clock
	int64_t renewed; // timeout_clock; 0 once resolved
};

struct root_page {
	struct page page;
	unsigned pending, parked_count;
	bool parked[PAGE_TREES]; // all that is left of the tree waits in windows
	int64_t oldest; // no pending tree was renewed earlier
	struct tree trees[PAGE_TREES];
};

// The memory of a page here and of its counterpart in the acker.
#define PAGE_COST (sizeof(struct root_page) + PAGE_TREES * sizeof(uint64_t))

// The clock that timeouts go by. It stands still while the task is back-pressured, and is never 0.
static int64_t timeout_clock(const gale_task *task, int64_t now)
{
	return MAX(now - task->blocked_ns, 1);
}

void roots_init(gale_task *task, struct roots *roots)
{
	const struct engine *engine = task->engine;
	// An earlier task may have had this id, before a restart or a rebalance.
	roots->incarnation = engine->share.incarnation + engine->rebalances;
	roots->next_root = (uint64_t)task->id << OWNER_SHIFT |
			   (uint64_t)(roots->incarnation % (1 << INCARNATION_BITS)) << SERIAL_BITS;
	roots->scan_at = NEVER;
	roots->losses = atomic_load(&engine->losses);
	roots->page_limit =
		MAX(engine->graph->budget / BUDGET_PARTS / task->peers.count / PAGE_COST, 4);
}

void roots_free(gale_task *task)
{
	struct roots *roots = &task->trees->roots;
	GALE_AUTO_FREE uint64_t *numbers = pages_numbers(&roots->pages);
	for (size_t p = 0; !is_spout(task->component) && p < roots->pages.count; p++) {
		const struct root_page *page = pages_find(&roots->pages, numbers[p]);
		for (unsigned i = 0; i < PAGE_TREES; i++)
			if (page->trees[i].renewed)
				holds_free_join(page->trees[i].id);
	}
	pages_free(&roots->pages);
	free(roots->completed);
	free(roots->untracked);
	free(roots->forwarder);
}

static void retire_if_settled(gale_task *task, struct root_page *page)
{
	struct trees *trees = task->trees;
	if (page->pending || page == trees->roots.filling)
		return;
	trees_update(trees, control_update(UPDATE_RETIRE, page->page.number << PAGE_BITS, 0));
	pages_remove(&trees->roots.pages, &page->page);
	gale_unreserve(task, PAGE_COST);
}

static int64_t scan_period(const gale_task *task)
{
	const int64_t timeout = task->engine->graph->timeout;
	return timeout ? MIN(timeout / SCANS_PER_TIMEOUT, LONGEST_SCAN_PERIOD)
		       : LONGEST_SCAN_PERIOD;
}

// Where each of a few tasks has an acker beside it, it uses only that one's pages, so that its own
// updates and verdicts stay on its lcore. Its serial numbers wrap that many times sooner.
static bool is_other_ackers(const gale_task *task, uint64_t page)
{
	const struct component *acker = task->engine->graph->acker;
	const unsigned ackers = acker->tasks.count;
	return ackers == task->peers.count && ackers <= MOST_PAIRED_ACKERS &&
	       grouping_acker(page, ackers) != task->index;
}

static __attribute__((noinline)) void open_page(gale_task *task)
{
	struct roots *roots = &task->trees->roots;
	// Once the serial numbers have wrapped, a page with a stuck tree may still be there.
	uint64_t number = root_page(roots->next_root);
	do
		number = (number & ~PAGE_SERIAL_MASK) | ((number + 1) & PAGE_SERIAL_MASK);
	while (is_other_ackers(task, number) || pages_find(&roots->pages, number));

	roots->filling = pages_add(&roots->pages, number, sizeof *roots->filling);
	roots->filling->oldest = timeout_clock(task, task->began);
	roots->next_root = number << PAGE_BITS;
	roots->scan_at = MIN(roots->scan_at, task->began + scan_period(task));
	atomic_fetch_add(&task->engine->reserved, PAGE_COST);
	trees_update(task->trees,
		     control_update(UPDATE_OPEN, roots->next_root, roots->incarnation));
}

// Starts as many trees as the page has room for. next_root stays in the last page that was opened.
static inline unsigned start_in_page(gale_task *task, uint64_t id, unsigned count,
				     struct token *anchors)
{
	struct roots *roots = &task->trees->roots;
	if (!roots->filling)
		open_page(task);
	struct root_page *page = roots->filling;
	const uint64_t root = roots->next_root;
	const unsigned first = root % PAGE_TREES, room = PAGE_TREES - first;
	const int64_t born = task->began, renewed = timeout_clock(task, born);
	count = MIN(count, room);
	for (unsigned i = 0; i < count; i++) {
		page->trees[first + i] = (struct tree){ id + i, born, renewed };
		anchors[i] = (struct token){ root + i, 0 };
	}
	page->pending += count;
	roots->pending += count;
	if (count == room)
		roots->filling = NULL;
	else
		roots->next_root += count;
	return count;
}

static inline gale_anchor start_trees(gale_task *task, uint64_t id, unsigned count)
{
	const gale_anchor first = trees_add_anchors(task->trees, count);
	struct token *anchors = &task->trees->anchors[first - GALE_BATCH_MAX];
	if (count == 1)
		start_in_page(task, id, 1, anchors);
	for (unsigned done = 0; count > 1 && done < count;)
		done += start_in_page(task, id + done, count - done, anchors + done);
	return first;
}

gale_anchor roots_start_tree(gale_task *task, uint64_t id)
{
	return start_trees(task, id, 1);
}

static void add_completed(gale_task *task, struct update verdict)
{
	struct roots *roots = &task->trees->roots;
	if (roots->completed_count == roots->completed_room) {
		roots->completed_room = 2 * roots->completed_room + 1;
		roots->completed =
			gale_resize(roots->completed, roots->completed_room, sizeof verdict);
	}
	roots->completed[roots->completed_count++] = verdict;
	task_lcore(task)->worked = true;
}

// A tree whose value is still zero has had no tuple queued, held or failed: direct calls have
// processed all of it. Nobody else knows of it, so the acker need not either.
void roots_release(gale_task *task)
{
	struct trees *trees = task->trees;
	const struct token *token = trees->anchors, *const end = token + trees->anchor_count;
	while (token < end) {
		const uint64_t first = token->root / VERDICT_TREES * VERDICT_TREES;
		unsigned room;
		struct update *const updates = gale_out_rows(&trees->updates, &room),
				     *next = updates;
		const size_t count =
			MIN(MIN((size_t)(end - token), room), first + VERDICT_TREES - token->root);
		// Which trees are complete cannot be predicted, so nothing branches on that.
		uint64_t complete = 0;
		for (size_t i = 0; i < count; i++) {
			const struct token tree = token[i];
			*next = (struct update){ tree.root, tree.value };
			next += tree.value != 0;
			complete |= (uint64_t)!tree.value << i;
		}
		trees->updates.count += next - updates;
		if (complete)
			add_completed(task,
				      (struct update){ first, complete << (token->root - first) });
		token += count;
	}
}

// No edge is tracked, so the anchors are never looked at.
static __attribute__((noinline)) gale_anchor track_without_ackers(gale_task *task, uint64_t id,
								  unsigned count)
{
	if (!task->trees || !is_spout(task->component)) {
		gale_abort(task, "called gale_track, but is not a spout with GALE_TRACKED");
		return GALE_UNANCHORED;
	}
	struct roots *roots = &task->trees->roots;
	for (unsigned i = 0; i < count; i++)
		GALE_APPEND(roots->untracked, roots->untracked_count, id + i);
	roots->pending += count;
	return GALE_BATCH_MAX;
}

static inline gale_anchor track(gale_task *task, uint64_t id, unsigned count)
{
	if (__builtin_expect(!task->component->tracked || !task->type->next, 0))
		return track_without_ackers(task, id, count);
	return start_trees(task, id, count);
}

// With all inlined and a count of one, no loop is left.
__attribute__((flatten)) gale_anchor gale_track(gale_task *task, uint64_t id)
{
	return track(task, id, 1);
}

gale_anchor gale_track_many(gale_task *task, uint64_t first_id, unsigned count)
{
	return track(task, first_id, count);
}

uint64_t gale_track_room(const gale_task *task)
{
	if (!task->trees)
		return UINT64_MAX;
	const struct roots *roots = &task->trees->roots;
	const uint64_t cap = task->engine->graph->max_pending ?: UINT64_MAX;
	const size_t pages = roots->page_limit - MIN(roots->pages.count, roots->page_limit);
	return MIN(cap - MIN(roots->pending - roots->parked, cap), pages * PAGE_TREES);
}

static void park_tree(gale_task *task, struct root_page *page, unsigned index)
{
	if (page->parked[index])
		return;
	page->parked[index] = true;
	page->parked_count++;
	task->trees->roots.parked++;
	if (!is_spout(task->component))
		holds_park_join(task, page->trees[index].id);
}

// For a tree that is being resolved.
static void unpark_tree(gale_task *task, struct root_page *page, unsigned index)
{
	page->parked_count -= page->parked[index];
	task->trees->roots.parked -= page->parked[index];
	page->parked[index] = false;
}

// A spout that has set a timer, and waits for it, is not called sooner because a tree was resolved.
static bool waits_for_timer(const gale_task *task)
{
	return task->next == GALE_WAITING && task->next_set_timer;
}

static void fail_tree(gale_task *task, struct root_page *page, struct tree *tree, gale_failure why)
{
	unpark_tree(task, page, tree - page->trees);
	tree->renewed = 0;
	task->trees->roots.pending--;
	if (is_spout(task->component)) {
		gale_count(&task->stats->failed, 1);
		gale_count(&task->stats->timed_out, why.reason == GALE_TIMED_OUT);
		if (!waits_for_timer(task))
			task->next = GALE_BUSY; // it may want to replay
		if (task->type->fail)
			task->type->fail(task, tree->id, why);
	} else {
		holds_resolve_join(task, tree->id, &why);
	}
	page->pending--;
}

typedef void ack_callback(gale_task *task, uint64_t id);

static ack_callback *ack_of(const gale_task *task)
{
	return task->defers_acks ? barrier_defer_ack : task->type->ack;
}

static void ack_join(gale_task *task, uint64_t id)
{
	holds_resolve_join(task, id, NULL);
}

// Bit i of `complete` stands for tree first + i.
static void ack_trees(gale_task *task, struct root_page *page, unsigned first, uint64_t complete)
{
	const bool spout = is_spout(task->component);
	ack_callback *const ack = spout ? ack_of(task) : ack_join;
	struct tree *const trees = page->trees + first;
	for (uint64_t bits = complete; bits && page->parked_count; bits &= bits - 1)
		unpark_tree(task, page, first + __builtin_ctzll(bits));

	while (complete) {
		// Trees that began in one callback have the same latency, and are recorded
		// together.
		const int64_t born = trees[__builtin_ctzll(complete)].born;
		unsigned acked = 0;
		for (; complete; complete &= complete - 1) {
			struct tree *tree = &trees[__builtin_ctzll(complete)];
			if (tree->born != born)
				break;
			if (!tree->renewed)
				continue;
			tree->renewed = 0;
			acked++;
			if (ack)
				ack(task, tree->id);
		}
		page->pending -= acked;
		task->trees->roots.pending -= acked;
		if (spout && acked) {
			gale_count(&task->stats->acked, acked);
			histogram_record(&task->stats->complete, task->began - born, acked);
		}
	}
}

static void apply_verdict(gale_task *task, struct update verdict)
{
	struct root_page *page = pages_find(&task->trees->roots.pages, root_page(verdict.root));
	if (!page)
		return;
	const unsigned index = verdict.root % PAGE_TREES;
	struct tree *tree = &page->trees[index];
	if (update_kind(verdict) == UPDATE_XOR)
		ack_trees(task, page, index / VERDICT_TREES * VERDICT_TREES, verdict.value);
	else if (tree->renewed && update_kind(verdict) == UPDATE_FAIL)
		fail_tree(task, page, tree, failure_unpack(update_argument(verdict)));
	else if (tree->renewed && update_kind(verdict) == UPDATE_PARK)
		park_tree(task, page, index);
	else if (tree->renewed)
		tree->renewed = timeout_clock(task, task->began);
	retire_if_settled(task, page);
}

static void end_resolving(gale_task *task, struct call *call)
{
	call_end(task, call, true);
	gale_counter_set(&task->stats->last_at, call->ended);
	const bool waits = waits_for_timer(task);
	task_unwait(task);
	if (waits)
		task->next = GALE_WAITING;
}

static void take_verdicts(gale_task *task, struct edge *edge)
{
	// Takes only the batches that are there now, or a spout that emits from fail could loop for
	// ever.
	for (unsigned left = edge_peek(edge) ? 1 + edge_fill(edge) : 0; left; left--) {
		const struct batch *batch = edge_peek(edge);
		if (batch->count && !task_has_ended(task)) {
			struct call call = call_begin_fresh(task);
			for (unsigned i = 0; i < batch->count; i++)
				apply_verdict(task, ((const struct update *)batch->rows)[i]);
			end_resolving(task, &call);
		}
		edge_release(edge);
	}
}

// The trees that these acks may begin are added only as the callback ends.
static void ack_completed(gale_task *task)
{
	struct roots *roots = &task->trees->roots;
	struct call call = call_begin_fresh(task);
	for (size_t i = 0; i < roots->completed_count; i++)
		apply_verdict(task, roots->completed[i]);
	roots->completed_count = 0;
	end_resolving(task, &call);
}

static void ack_untracked(gale_task *task)
{
	struct roots *roots = &task->trees->roots;
	uint64_t *ids = roots->untracked;
	const size_t count = roots->untracked_count;
	roots->untracked = NULL;
	roots->untracked_count = 0;
	roots->pending -= count;

	struct call call = call_begin_fresh(task);
	for (size_t i = 0; task->type->ack && i < count; i++)
		ack_of(task)(task, ids[i]);
	gale_count(&task->stats->acked, count);
	end_resolving(task, &call);
	free(ids);
}

// Fails the page's trees that were last renewed before the limit and born before this callback.
// Returns whether there were any.
static bool expire_page(gale_task *task, struct root_page *page, int64_t limit)
{
	bool any = false;
	int64_t oldest = timeout_clock(task, task->began);
	for (struct tree *tree = page->trees; tree < page->trees + PAGE_TREES; tree++) {
		if (tree->renewed && tree->renewed < limit && tree->born < task->began) {
			fail_tree(task, page, tree, (gale_failure){ GALE_TIMED_OUT, 0 });
			any = true;
		} else if (tree->renewed) {
			oldest = MIN(oldest, tree->renewed);
		}
	}
	page->oldest = oldest;
	retire_if_settled(task, page);
	return any;
}

static void expire(gale_task *task, bool everything)
{
	struct roots *roots = &task->trees->roots;
	bool any = false;
	struct call call = call_begin_fresh(task);
	const int64_t limit =
		everything ? NEVER
			   : timeout_clock(task, task->began) - task->engine->graph->timeout;
	GALE_AUTO_FREE uint64_t *numbers = pages_numbers(&roots->pages);
	for (size_t i = 0, count = roots->pages.count; i < count; i++) {
		struct root_page *page = pages_find(&roots->pages, numbers[i]);
		if (page && page->oldest < limit)
			any |= expire_page(task, page, limit);
	}
	if (any)
		end_resolving(task, &call);
	else
		call_end(task, &call, false);
}

void roots_retire_idle_page(gale_task *task)
{
	struct roots *roots = &task->trees->roots;
	struct root_page *page = roots->filling;
	if (page && !page->pending) {
		roots->filling = NULL;
		retire_if_settled(task, page);
	}
}

// Windows on event time close only when more input comes, which a spout without room cannot emit.
static void check_stall(gale_task *task)
{
	struct roots *roots = &task->trees->roots;
	const int64_t now = task_lcore(task)->now;
	if (gale_track_room(task) || !trees_all_parked(task) ||
	    roots->pending != roots->stalled_with) {
		roots->stalled_with = roots->pending;
		roots->stalled_at = now;
	} else if (now - roots->stalled_at > STALL_REPORT_AFTER) {
		roots->stalled_at = now;
		if (task->component->live)
			gale_warn(task, STALL_MESSAGE, roots->pending);
		else
			gale_abort(task, STALL_MESSAGE, roots->pending);
	}
}

void roots_poll(gale_task *task)
{
	struct roots *roots = &task->trees->roots;
	struct lcore *lcore = task_lcore(task);
	for (unsigned i = 0; i < task->verdict_count; i++)
		take_verdicts(task, task->verdicts[i]);
	if (task_has_ended(task))
		return;
	if (roots->completed_count)
		ack_completed(task);
	if (roots->untracked_count)
		ack_untracked(task);

	const unsigned losses = atomic_load_explicit(&task->engine->losses, memory_order_relaxed);
	if (losses != roots->losses) {
		roots->losses = losses;
		expire(task, true);
	}
	if (lcore->now >= roots->scan_at) {
		if (task->engine->graph->timeout)
			expire(task, false);
		roots_retire_idle_page(task);
		if (is_spout(task->component))
			check_stall(task);
		roots->scan_at = roots->pages.count ? lcore->now + scan_period(task) : NEVER;
	}
	lcore_wake_at(lcore, roots->scan_at);
	gale_counter_set(&task->stats->pending, roots->pending);
}
