// SPDX-License-Identifier: BSD-3-Clause
// Checks an aggregate's options against its input, and lays out its partial and output rows.
#include "plan.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "../stores.h"
#include "calls.h"

bool plan_check_options(struct aggregate_plan *plan, gale_node *node)
{
	if (plan->by.count > MAX_KEYS)
		return gale_refuse(node, "by", "expected at most %d fields", MAX_KEYS);
	if (plan->compute.count > MAX_RESULTS)
		return gale_refuse(node, "compute", "expected at most %d entries", MAX_RESULTS);
	plan->live = gale_offered_live(node);
	plan->overflow |= plan->live;
	plan->records = plan->rows || plan->idle || plan->max_age;
	plan->windowed = plan->given.window;
	if (plan->records && plan->windowed)
		return gale_refuse(node, "window",
				   "a window ends for all keys at once, so it cannot be combined "
				   "with rows, idle or max_age");
	if (plan->fill && !plan->windowed)
		return gale_refuse(node, "fill",
				   "only windows can be empty; set one, such as window: 1s");
	if (plan->count_empty && (plan->records || plan->clock))
		return gale_refuse(node, "count_empty",
				   "it cannot be combined with clock, rows, idle or max_age");
	return periods_declare(&plan->periods, &plan->given, node);
}

static bool read_input_windows(struct aggregate_plan *plan, gale_node *node, const gale_field *time)
{
	if (!time || !time->period)
		return gale_refuse(
			node, "count_empty",
			"the input has no windows; put an aggregate with a window before this");
	plan->input_period = time->period;
	const struct periods *periods = &plan->periods;
	if ((periods->calendar ? 24 * 3600 * GALE_SECOND : periods->length) % time->period)
		return gale_refuse(node, "count_empty", "the input's windows must divide %s evenly",
				   periods->calendar   ? "a day"
				   : periods->span > 1 ? "the slide"
						       : "this window");
	return true;
}

static size_t alignment_of(gale_kind kind)
{
	return kind == GALE_IP || kind == GALE_MAC ? 1
						   : MIN(gale_kind_size(kind), sizeof(uint64_t));
}

// Sorts fields by the largest power of two that divides their size, so that they need no padding.
static int compare_packing(const void *left, const void *right)
{
	const gale_field *a = left, *b = right;
	int order =
		__builtin_ctzl(gale_kind_size(b->kind)) - __builtin_ctzl(gale_kind_size(a->kind));
	return order ? order : (int)a->offset - (int)b->offset;
}

static void lay_out_partial(struct aggregate_plan *plan, gale_node *node)
{
	gale_field *fields =
		gale_node_alloc(node, plan->by.count + plan->acc_count + 3, sizeof(*fields));
	uint32_t count = 0, size = 0;
	for (; count < plan->by.count; count++) {
		fields[count] = plan->keys[count];
		fields[count].offset = count;
		fields[count].role = GALE_NO_ROLE;
	}
	qsort(fields, count, sizeof(*fields), compare_packing);

	if (plan->marks_overflow)
		fields[count++] =
			(gale_field){ "(overflow)", GALE_BOOL, .role = GALE_MARK_OVERFLOW };
	// Like a packet, a partial row carries a time (the start of its pane) and how far that was
	// behind the watermark, so the second stage treats both alike.
	if (plan->windowed) {
		fields[count++] = (gale_field){ "(time)", GALE_TIME, .event_time = true };
		fields[count++] = (gale_field){ "(behind)", GALE_U64, .role = GALE_ROLE_BEHIND };
	}
	for (const struct accumulator *acc = plan->accs; acc < plan->accs + plan->acc_count; acc++)
		fields[count++] =
			(gale_field){ acc->name, acc_is_word(acc) ? GALE_U64 : GALE_BYTES };

	for (uint32_t i = 0; i < count; i++) {
		fields[i].offset = roundup(size, alignment_of(fields[i].kind));
		size = fields[i].offset + gale_kind_size(fields[i].kind);
	}
	plan->partial = (gale_schema){ fields, count, roundup(size, sizeof(uint64_t)) };
}

static bool is_key(const struct aggregate_plan *plan, size_t keys, const char *name)
{
	for (size_t i = 0; i < keys; i++)
		if (strcmp(plan->by.items[i], name) == 0)
			return true;
	return false;
}

// plan_compute adds the results.
static void describe(struct aggregate_plan *plan, gale_node *node)
{
	const char *cut = plan->periods.meaning;
	if (plan->records)
		cut = gale_node_sprintf(node,
					"records of rows %" PRId64 ", idle %" PRId64
					" ns, max_age %" PRId64 " ns",
					plan->rows, plan->idle, plan->max_age);
	plan->meaning = gale_node_sprintf(node, "by %s; %s%s%s", store_list_fields(node, plan->by),
					  cut, plan->clock ? " by the clock" : "",
					  plan->count_empty ? "; count_empty" : "");
}

bool plan_read_input(struct aggregate_plan *plan, gale_node *node)
{
	if (!calls_declare_arguments(plan, node))
		return false;
	bool by_overflow = false;
	for (size_t i = 0; i < plan->by.count; i++) {
		const char *name = plan->by.items[i];
		const gale_field *field = gale_use(node, "by", name);
		if (!field)
			return false;
		if (is_key(plan, i, name))
			return gale_refuse(node, "by", "\"%s\" is named twice", name);
		plan->keys[i] = (gale_field){ name, field->kind, .help = field->help,
					      .role = field->role, .meaning = field->meaning };
		plan->has_view_keys |= gale_kind_is_view(field->kind);
		by_overflow |= field->role == GALE_MARK_OVERFLOW;
	}
	plan->lends_views = plan->has_view_keys;
	describe(plan, node);
	if (!plan_compute(plan, node))
		return false;

	const gale_field *time = plan->clock ? NULL : gale_schema_event_time(gale_offered(node, 0));
	if (!time && !plan->clock && plan_needs_time(plan) && gale_offered_stored(node))
		return gale_refuse(node,
				   plan->windowed ? "window"
				   : plan->idle   ? "idle"
						  : "max_age",
				   "the input has no event time, and the clock would only measure "
				   "how fast its files are read; "
				   "give parse a time, or set clock: true");
	if (plan->count_empty && !read_input_windows(plan, node, time))
		return false;
	if (time && (plan_needs_time(plan) || plan->records || plan->count_empty))
		plan->time = gale_use(node, NULL, time->name)->name;
	if (plan->time)
		gale_use_role(node, GALE_ROLE_BEHIND);
	// If the overflow mark is part of the key, overflow rows are already kept apart.
	if (plan->by.count && !by_overflow) {
		plan->takes_overflow = gale_use_role(node, GALE_MARK_OVERFLOW);
		plan->marks_overflow = plan->takes_overflow || plan->overflow;
	}
	lay_out_partial(plan, node);
	return true;
}

struct result_fields {
	gale_node *node;
	gale_field fields[MAX_KEYS + MAX_RESULTS + 4];
	unsigned count;
};

static bool add_field(struct result_fields *output, const char *option, gale_field field)
{
	for (unsigned i = 0; i < output->count; i++)
		if (strcmp(output->fields[i].name, field.name) == 0)
			return gale_refuse(
				output->node, option,
				"the output would have two fields named \"%s\"; rename one",
				field.name);
	output->fields[output->count++] = field;
	field.role = field.role ?: GALE_ROLE_DATA;
	return gale_declare_field(output->node, 0, field);
}

bool plan_declare_output(const struct aggregate_plan *plan, gale_node *node)
{
	static const gale_field reason = { "reason", GALE_TEXT,
					   .help = "why it ended: idle, max_age, rows or end" };
	static const gale_field ended = { "ended", GALE_TIME, .help = "when it ended",
					  .event_time = true };
	static const gale_field late = { "late", GALE_BOOL, .role = GALE_MARK_LATE,
					 .help = "holds what came after its window had closed" };
	static const gale_field behind = { "behind", GALE_U64, .role = GALE_ROLE_BEHIND,
					   .hidden = true };
	static const gale_field overflow = { "overflow", GALE_BOOL, .role = GALE_MARK_OVERFLOW,
					     .help = "holds the keys that memory had no room for" };
	static const gale_field partial = {
		"partial", GALE_BOOL, .role = GALE_MARK_PARTIAL, .hidden = true,
		.help = "was cut by a start, a stop or a step back in time"
	};
	static const gale_field lossy = { "lossy", GALE_BOOL, .role = GALE_MARK_LOSSY,
					  .hidden = true,
					  .help = "some input of its time was dropped" };
	static const gale_field sampled = { "sampled", GALE_BOOL, .role = GALE_MARK_SAMPLED,
					    .help = "was scaled up from samples" };
	const gale_field window = { "window",
				    GALE_TIME,
				    .help = "the start of the window",
				    .event_time = true,
				    .role = GALE_ROLE_WINDOW,
				    .meaning = plan->periods.span > 1 ? GALE_SLIDING_WINDOW
								      : GALE_NO_MEANING,
				    .period = plan->periods.length };

	struct result_fields output = { .node = node };
	gale_declare_stream(node, "default", NULL);
	bool good = !plan->windowed || gale_declare_field(node, 0, window);
	for (size_t i = 0; good && i < plan->by.count; i++) {
		// With a window, the window and late roles go to this aggregate's own fields.
		gale_field key = plan->keys[i];
		if ((plan->windowed && key.role != GALE_MARK_OVERFLOW) ||
		    key.role > GALE_MARK_OVERFLOW)
			key.role = GALE_NO_ROLE;
		good = add_field(&output, "by", key);
	}
	for (unsigned i = 0; good && i < plan->result_count && !plan->results[i].mark; i++)
		good = add_field(&output,
				 gale_node_sprintf(node, "compute.%s", plan->results[i].name),
				 (gale_field){ plan->results[i].name, plan->results[i].kind,
					       .meaning = plan->results[i].meaning });
	if (good && plan->records)
		good = add_field(&output, NULL, reason) && add_field(&output, NULL, ended);
	if (good && plan->windowed && plan->time)
		good = gale_declare_field(node, 0, late) && gale_declare_field(node, 0, behind);
	if (good && plan->marks_overflow)
		good = gale_declare_field(node, 0, overflow);
	const bool timed = plan->windowed && plan->time;
	if (good && (plan->time || plan->windowed || (plan->live && plan->records) ||
		     plan_inherits(plan, GALE_MARK_PARTIAL)))
		good = gale_declare_field(node, 0, partial);
	// Flow exports show their losses even when they are read from a capture.
	if (good && (timed || plan->live || plan_inherits(plan, GALE_MARK_LOSSY) ||
		     plan_inherits(plan, GALE_MARK_SAMPLED)))
		good = gale_declare_field(node, 0, lossy);
	if (good && plan_inherits(plan, GALE_MARK_SAMPLED))
		good = gale_declare_field(node, 0, sampled);
	return good;
}
