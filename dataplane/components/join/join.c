// SPDX-License-Identifier: BSD-3-Clause
// join: pairs the rows of two inputs that have the same key and lie close in time.
//
// A key has a list of rows for each side, in order of time, and a row expires when no further match
// can come. Normally a row is compared with the other side's list when its turn comes, so a pair is
// emitted early. A deferred join instead compares each left row when it expires, which gives the
// same pairs in the order of their left rows.
#include "join.h"

#include <gale/duration.h>

#include "../aggregate/times.h"

enum { PAIRS_AT_ONCE = 8 };

struct join_task {
	struct keyed keyed;
	const struct join_options *options;
	bool deferred;
	int64_t lifetimes[SIDES]; // in an interval join
	struct format_copies right;
	struct kept_header *missing; // a packed right row with the values for no match
	const gale_field *matched, *window;
	gale_counter *unmatched[SIDES];
};

static int64_t time_before(int64_t time, int64_t duration)
{
	int64_t earlier;
	return __builtin_sub_overflow(time, duration, &earlier) ? INT64_MIN : earlier;
}

static int64_t window_of(const struct join_task *join, int64_t time)
{
	return period_start(period_of(time, join->options->window), join->options->window);
}

// The first and the last time that a match of this left row can have.
struct join_range {
	int64_t first, last;
};

static struct join_range range_of(const struct join_task *join, int64_t time)
{
	const struct join_options *options = join->options;
	if (!options->window)
		return (struct join_range){ time_before(time, options->before),
					    gale_after(time, options->after) };
	const int64_t start = window_of(join, time);
	return (struct join_range){ start, gale_after(start, options->window - 1) };
}

static int64_t expiry_of(const struct join_task *join, const struct kept_row *row)
{
	return join->options->window
		       ? range_of(join, row->header.at).last
		       : gale_after(row->header.at, join->lifetimes[row->header.side]);
}

// A left row's lack of a match is certain only if all the time in which one could lie was seen.
static unsigned doubts(const struct join_task *join, const struct kept_header *left)
{
	const struct join_range range = range_of(join, left->time);
	const gale_coverage coverage = gale_coverage_of(
		join->keyed.task, (gale_time){ range.first },
		(gale_time){ gale_after(range.last, join->options->shared_period ?: 1) });
	return (coverage.partial ? MARK(GALE_MARK_PARTIAL) : 0) |
	       (coverage.lossy ? MARK(GALE_MARK_LOSSY) : 0) |
	       (left->at != left->time && !join->options->window ? MARK(GALE_MARK_LATE) : 0);
}

// `right` is NULL for a left row without a match.
static void emit(struct join_task *join, const struct kept_row *left, const struct kept_row *right)
{
	struct keyed *self = &join->keyed;
	unsigned marks =
		left->header.marks | (right ? right->header.marks : doubts(join, &left->header));
	const int64_t window = join->window ? window_of(join, left->header.time) : 0;
	const int64_t came_in = join->window ? window_of(join, left->header.at) : 0;
	marks |= came_in != window ? MARK(GALE_MARK_LATE) : 0;
	char *made = keyed_emit(self, 0, left, keyed_anchor(self, left, right), marks);
	copies_run(&join->right, made, right ? &right->header : join->missing);
	if (join->matched)
		made[join->matched->offset] = right != NULL;
	if (join->window) {
		*(int64_t *)(made + join->window->offset) = window;
		*(uint64_t *)(made + self->behind_out->offset) =
			(uint64_t)came_in - (uint64_t)window;
	}
}

static void finish(struct join_task *join, struct kept_row *row)
{
	if (!row->header.matched) {
		gale_count(join->unmatched[row->header.side], 1);
		if (row->header.side == LEFT && join->options->kind == JOIN_LEFT)
			emit(join, row, NULL);
	}
	keyed_release(&join->keyed, row);
}

// Pairs a row with some of the other side's, and returns true once it has met them all. Only a late
// row can be out of range of those that are kept beside it.
static bool scan(struct join_task *join, struct keyed_entry *entry, struct kept_row *row)
{
	const bool once = join->options->once, is_left = row->header.side == LEFT;
	struct kept_list *list = &entry->lists[is_left ? RIGHT : LEFT];
	struct kept_row *other = list->cursor ?: list->first;
	for (unsigned i = 0; other && i < PAIRS_AT_ONCE; i++) {
		const struct kept_row *left = is_left ? row : other, *right = is_left ? other : row;
		const struct join_range range = range_of(join, left->header.time);
		if (right->header.time >= range.first && right->header.time <= range.last &&
		    !(once && other->header.matched)) {
			emit(join, left, right);
			row->header.matched = other->header.matched = true;
		}
		other = once && row->header.matched ? NULL : other->next;
	}
	list->cursor = other;
	while (once && !other && list->first && list->first->header.matched)
		finish(join, list_pop(list));
	return !other;
}

static bool visit(struct keyed *self, struct keyed_entry *entry, struct kept_row *row)
{
	struct join_task *join = (struct join_task *)self;
	if (!entry)
		finish(join, row);
	return !entry || join->deferred || scan(join, entry, row);
}

static void keep(struct keyed *self, struct keyed_entry *entry, struct kept_row *row)
{
	const struct join_task *join = (struct join_task *)self;
	if (join->options->once && row->header.matched)
		keyed_release(self, row);
	else
		list_append(&entry->lists[row->header.side], row);
}

// The row that expires next. On a tie it is the left one, which may still need the right.
static struct kept_row *oldest(const struct join_task *join, const struct keyed_entry *entry)
{
	struct kept_row *left = entry->lists[LEFT].first, *right = entry->lists[RIGHT].first;
	return left && (!right || expiry_of(join, left) <= expiry_of(join, right)) ? left : right;
}

static bool deadline(const struct keyed *self, const struct keyed_entry *entry, int64_t *time)
{
	const struct join_task *join = (const struct join_task *)self;
	const struct kept_row *row = oldest(join, entry);
	if (row)
		*time = expiry_of(join, row);
	return row != NULL;
}

static void expire(struct keyed *self, struct keyed_entry *entry)
{
	struct join_task *join = (struct join_task *)self;
	struct kept_row *row = oldest(join, entry);
	if (!join->deferred || row->header.side == RIGHT || scan(join, entry, row))
		finish(join, list_pop(&entry->lists[row->header.side]));
}

static int64_t promise(const struct keyed *self, int64_t time)
{
	const struct join_task *join = (const struct join_task *)self;
	return join->window ? window_of(join, time) : time_before(time, join->options->after);
}

static const struct keyed_ops ops = { .lists = SIDES,
				      .marks_apart = MARK(GALE_MARK_OVERFLOW),
				      .advice = "join over a shorter time",
				      .visit = visit,
				      .keep = keep,
				      .deadline = deadline,
				      .expire = expire,
				      .promise = promise };

static void prepare_right_fields(struct join_task *join)
{
	const struct join_options *options = join->options;
	const struct join_column *end = options->columns + options->column_count;
	for (const struct join_column *column = options->columns; column < end; column++)
		keyed_copy_field(&join->keyed, RIGHT, column->origin, column->name, &join->right);
	const gale_schema *packed = &join->keyed.inputs[RIGHT].format.schema;
	join->missing = gale_alloc(1, packed->size);
	for (const struct join_column *column = options->columns; column < end; column++) {
		const gale_field *field = gale_schema_find(packed, column->origin);
		if (field)
			memcpy((char *)join->missing + field->offset, &column->missing,
			       gale_kind_size(field->kind));
	}
}

static bool prepare(gale_task *task)
{
	struct join_task *join = gale_state(task);
	const struct join_options *options = join->options = gale_options(task);
	const gale_schema *output = gale_output(task, 0);
	keyed_prepare(task, gale_options(task), &ops, 1);
	prepare_right_fields(join);
	// A bolt after windows relies on their coming in order, whatever its traits.
	join->deferred = options->window || join->keyed.inputs[LEFT].time->period ||
			 gale_order_matters(task);
	join->lifetimes[LEFT] = options->after;
	join->lifetimes[RIGHT] = gale_after(options->before, join->deferred ? options->after : 0);
	join->matched = options->matched ? gale_schema_find(output, options->matched) : NULL;
	join->window = options->window ? gale_schema_role(output, GALE_ROLE_WINDOW) : NULL;
	join->unmatched[LEFT] = gale_counter_new(task, "unmatched_left");
	join->unmatched[RIGHT] = gale_counter_new(task, "unmatched_right");
	keyed_start(&join->keyed);
	return true;
}

static void cleanup(gale_task *task)
{
	struct join_task *join = gale_state(task);
	free(join->right.spans);
	free(join->missing);
	keyed_cleanup(task);
}

#define OPTION(...) GALE_OPTION(struct join_options, __VA_ARGS__)

static const gale_option options[] = {
	GALE_OPTION(struct keyed_options, by, LIST,
		    "the fields that must be equal; without any, time alone decides"),
	{ "right_by", GALE_OPTION_LIST, offsetof(struct keyed_options, by[RIGHT]),
	  "the right input's names for those fields, if they differ" },
	OPTION(kind, CHOICE, "left also emits the left rows that have no match",
	       .choices = GALE_CHOICES("inner", "left"), .fallback = "inner"),
	OPTION(window, DURATION,
	       "rows match in the same window of this length; by default the inputs' own",
	       .min = GALE_MICROSECOND),
	GALE_OPTION(struct keyed_options, within, DURATION, "rows match if at most this far apart"),
	OPTION(before, DURATION, "the right row may be this long before the left"),
	OPTION(after, DURATION, "the right row may be this long after the left"),
	OPTION(once, BOOL, "a row has at most one match: the earliest that is still free"),
	OPTION(prefix, TEXT,
	       "goes before the name of each right field; by default right_, where names clash"),
	OPTION(defaults, MAP, "a right field's value in a row without a match"),
};

GALE_BOLT(
	join,
	.help = "Pairs the rows of two inputs, from: [LEFT, RIGHT], by key and within a window or "
		"an interval.",
	.traits = GALE_REPLICATED | GALE_UNORDERED | GALE_MIXED_INPUTS | GALE_REORDERS |
		  GALE_ALIGNS,
	.options = GALE_OPTIONS(struct join_options, options),
	.state_size = sizeof(struct join_task), .declare = join_declare, .prepare = prepare,
	.cleanup = cleanup, KEYED_CALLBACKS);
GALE_EXPORT(join_bolt)
