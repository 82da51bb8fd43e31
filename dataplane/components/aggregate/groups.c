// SPDX-License-Identifier: BSD-3-Clause
// Maps keys to states, and sends rows to the overflow state when the memory budget is used up.
#include <sys/param.h>

#include <gale/sketch.h>

#include "aggregator.h"
#include "multiset.h"

struct groups groups_new(struct aggregator *self, void *keyless)
{
	return (struct groups){
		.key_account = &self->key_account,
		.sketches = { &self->sketch_account },
		.keyless = keyless,
	};
}

static bool may_overflow(struct aggregator *self)
{
	if (self->plan->overflow && (self->plan->marks_overflow || !self->key.count))
		return true;
	return gale_abort_over_budget(self->task, self->plan->windowed || self->plan->records
							  ? "group by fewer keys"
							  : "group by fewer keys, or in windows");
}

static void *use_keyless(struct groups *groups)
{
	groups->keyless_in_use = true;
	return groups->keyless;
}

static bool find_in_table(struct aggregator *self, struct groups *groups,
			  const struct row_layout *from, const char *rows, unsigned count,
			  void **states)
{
	if (!groups->table)
		groups->table = groups->pool ? gale_table_pool_take(groups->pool)
					     : gale_table_new_on(groups->key_account,
								 table_key_size(&self->key),
								 self->state_size);
	struct key_array keys = keys_read(&self->key, from, rows, count, &self->key_buffer);
	if (gale_table_add(groups->table, keys.first, keys.stride, count, states))
		return true;
	if (!may_overflow(self))
		return false;
	for (unsigned i = 0; i < count; i++) {
		if (!states[i]) {
			states[i] = use_keyless(groups);
			gale_count(self->overflow_rows, 1);
		}
	}
	return true;
}

bool groups_find(struct aggregator *self, struct groups *groups, const struct row_layout *from,
		 const char *rows, unsigned count, void **states)
{
	if (!self->key.count) {
		void *keyless = use_keyless(groups);
		for (unsigned i = 0; i < count; i++)
			states[i] = keyless;
		return true;
	}
	// A row that is already marked as overflow has no key, so it goes to the keyless state.
	unsigned start = 0;
	for (unsigned i = 0; from->overflow != ABSENT && i < count; i++) {
		if (!rows[i * from->stride + from->overflow])
			continue;
		if (start < i && !find_in_table(self, groups, from, rows + start * from->stride,
						i - start, states + start))
			return false;
		states[i] = use_keyless(groups);
		start = i + 1;
	}
	return start == count || find_in_table(self, groups, from, rows + start * from->stride,
					       count - start, states + start);
}

static bool fold_sketch_or_overflow(struct aggregator *self, struct groups *groups, unsigned index,
				    const struct row_layout *from, const char *rows, unsigned count,
				    void **states)
{
	const struct accumulator *acc = &self->plan->accs[index];
	uint32_t offset = from->values[index];
	for (unsigned done = 0; done < count; done++) {
		done += fold_sketch(acc, from, rows + done * from->stride, offset, states + done,
				    count - done, &groups->sketches);
		if (done == count)
			break;
		if (!may_overflow(self))
			return false;
		gale_count(self->overflow_rows, states[done] != groups->keyless);
		states[done] = use_keyless(groups);
		groups->sketches.account->overdraw = true;
		fold_sketch(acc, from, rows + done * from->stride, offset, states + done, 1,
			    &groups->sketches);
		groups->sketches.account->overdraw = false;
	}
	return true;
}

static void report_overflow(struct aggregator *self, const struct accumulator *acc)
{
	if (!self->sum_overflowed)
		gale_fault(self->task, "a sum of \"%s\" went past 64 bits and is wrong",
			   acc->fields.count ? acc->fields.items[0] : "rows");
	self->sum_overflowed = true;
}

bool groups_fold(struct aggregator *self, struct groups *groups, const struct row_layout *from,
		 const char *rows, unsigned count, void **states)
{
	const struct aggregate_plan *plan = self->plan;
	for (unsigned i = 0; plan->has_sketches && i < plan->acc_count; i++)
		if (acc_is_sketch(&plan->accs[i]) &&
		    !fold_sketch_or_overflow(self, groups, i, from, rows, count, states))
			return false;

	const struct wide_fold *wide = &from->wide;
#ifdef __x86_64__
	const unsigned overflows =
		wide->end ? wide_fold_rows(wide, rows, from->stride, states, count) : 0;
	if (overflows)
		report_overflow(self, &plan->accs[wide->first + __builtin_ctz(overflows)]);
#endif
	for (unsigned i = 0; i < plan->acc_count; i++) {
		const struct accumulator *acc = &plan->accs[i];
		if (!acc_is_sketch(acc) && (i < wide->first || i >= wide->end) &&
		    !fold_numbers(acc, from, rows + from->values[i], states, count))
			report_overflow(self, acc);
	}
	return true;
}

bool groups_add(struct aggregator *self, struct groups *groups, const struct row_layout *from,
		const char *rows, unsigned count)
{
	for (unsigned burst; count; count -= burst, rows += burst * from->stride) {
		void *states[BURST];
		burst = MIN(count, BURST);
		if (!groups_find(self, groups, from, rows, burst, states) ||
		    !groups_fold(self, groups, from, rows, burst, states))
			return false;
	}
	return true;
}

// A key can be in the table with no rows, if they all overflowed because a sketch could not grow.
static unsigned drop_empty(const struct accumulator *row_count, void **states, unsigned count)
{
	unsigned kept = 0;
	for (unsigned i = 0; i < count; i++)
		if (*(const uint64_t *)((const char *)states[i] + row_count->offset))
			states[kept++] = states[i];
	return kept;
}

unsigned groups_walk(const struct aggregator *self, const struct groups *groups,
		     struct groups_cursor *cursor, void **states, unsigned room)
{
	unsigned count;
	while (groups->table &&
	       (count = gale_table_walk(groups->table, &cursor->table, states, room))) {
		if (self->plan->row_count && !self->plan->records)
			count = drop_empty(self->plan->row_count, states, count);
		if (count)
			return count;
	}
	if (!groups->keyless_in_use || cursor->past_keyless)
		return 0;
	cursor->past_keyless = true;
	states[0] = groups->keyless;
	return 1;
}

static const gale_table *table_of(const struct groups *groups, const void *state)
{
	return state == groups->keyless ? NULL : groups->table;
}

void groups_write(const struct aggregator *self, const struct groups *groups, void *const *states,
		  unsigned count, const struct row_layout *to, char *rows)
{
	const gale_table *table = table_of(groups, states[0]);
	keys_write(&self->key, table, states, count, to, rows);
	write_values(self->plan, states, count, to, rows);
	write_constant(to, to->overflow, &(bool){ !table }, sizeof(bool), rows, count);
}

// Writes a row with the next piece of a state's multisets, and all else empty. False if none is
// left.
static bool export_piece(const struct aggregator *self, const struct groups *groups,
			 struct groups_cursor *cursor, const struct row_layout *to, char *row)
{
	const struct aggregate_plan *plan = self->plan;
	while (!cursor->rest) {
		if (cursor->next_acc == plan->acc_count)
			return false;
		const struct accumulator *acc = &plan->accs[cursor->next_acc++];
		if (acc->type == ACC_MULTISET)
			multiset_first_piece(
				(struct multiset *)((char *)cursor->exporting + acc->offset),
				&cursor->rest);
	}
	groups_write(self, groups, &cursor->exporting, 1, to, row);
	write_values(plan, &self->empty_state, 1, to, row);
	*(gale_bytes *)(row + to->values[cursor->next_acc - 1]) =
		multiset_next_piece(&cursor->rest);
	return true;
}

unsigned groups_export_some(const struct aggregator *self, const struct groups *groups,
			    struct groups_cursor *cursor, const struct row_layout *to, char *rows,
			    void **states, unsigned room)
{
	if ((states[0] = cursor->exporting) && export_piece(self, groups, cursor, to, rows))
		return 1;
	const bool has_multisets = self->plan->has_multisets;
	const unsigned count = groups_walk(self, groups, cursor, states, has_multisets ? 1 : room);
	if (count)
		groups_write(self, groups, states, count, to, rows);
	cursor->exporting = count && has_multisets ? states[0] : NULL;
	cursor->next_acc = 0;
	return count;
}

void groups_reset(const struct aggregator *self, struct groups *groups, void *state)
{
	const struct aggregate_plan *plan = self->plan;
	for (unsigned i = 0; plan->has_sketches && i < plan->acc_count; i++) {
		const struct accumulator *acc = &plan->accs[i];
		void *own = (char *)state + acc->offset;
		if (acc->type == ACC_VIEW_PICK)
			pick_clear(&acc->pick, own, &groups->sketches);
		else if (acc->type == ACC_MULTISET)
			multiset_clear(own, &groups->sketches);
		else if (acc_is_sketch(acc))
			gale_sketch_clear(own, &groups->sketches);
	}
	memset(state, 0, plan->state_size);
}

bool groups_dismantle(struct groups *groups)
{
	if (groups->table && !(groups->pool ? gale_table_pool_give(groups->pool, groups->table)
					    : gale_table_dismantle(groups->table)))
		return false;
	groups->table = NULL;
	return gale_arena_dismantle(&groups->sketches);
}
