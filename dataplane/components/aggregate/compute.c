// SPDX-License-Identifier: BSD-3-Clause
// Parses an aggregate's `compute` option into results and the accumulators that they need.
#include <gale/sketch.h>
#include <gale/value.h>

#include "calls.h"
#include "multiset.h"
#include "plan.h"

#define KIND(kind) (1u << GALE_##kind)
#define INTEGERS (KIND(U8) | KIND(U16) | KIND(U32) | KIND(U64) | KIND(I32) | KIND(I64))
#define NUMBERS (INTEGERS | KIND(DOUBLE))
#define ANY (~0u)

static const struct compute_signature {
	const char *name, *usage;
	unsigned fewest, most; // arguments
	unsigned kinds; // of each field
	const char *wants;
} signatures[] = {
	[COUNT] = { "count", "count or count(CONDITION)", 0, 1, KIND(BOOL), "a condition" },
	[SUM] = { "sum", "sum(FIELD)", 1, 1, NUMBERS | KIND(BOOL), "a number" },
	[MIN] = { "min", "min(FIELD)", 1, 1, ANY },
	[MAX] = { "max", "max(FIELD)", 1, 1, ANY },
	[OR] = { "or", "or(FIELD)", 1, 1, INTEGERS | KIND(BOOL), "an integer or bool" },
	[MEAN] = { "mean", "mean(FIELD)", 1, 1, NUMBERS | KIND(BOOL), "a number" },
	[RATE] = { "rate", "rate or rate(FIELD)", 0, 1, NUMBERS | KIND(BOOL), "a number" },
	[STDDEV] = { "stddev", "stddev(FIELD)", 1, 1, NUMBERS | KIND(BOOL), "a number" },
	[STDDEV_POP] = { "stddev_pop", "stddev_pop(FIELD)", 1, 1, NUMBERS | KIND(BOOL),
			 "a number" },
	[QUANTILE] = { "quantile", "quantile(FIELD, 0.99)", 2, 2, NUMBERS, "a number" },
	[EXACT_QUANTILE] = { "exact_quantile", "exact_quantile(FIELD, 0.95)", 2, 2,
			     NUMBERS | KIND(TIME), "a number or time" },
	[DISTINCT] = { "distinct", "distinct(FIELD), or up to 8 fields", 1, MAX_ARGUMENTS, ANY },
	[EXACT_DISTINCT] = { "exact_distinct", "exact_distinct(FIELD), or up to 8 fields", 1,
			     MAX_ARGUMENTS, ANY },
	[FIRST] = { "first", "first(FIELD)", 1, 1, ANY },
	[LAST] = { "last", "last(FIELD)", 1, 1, ANY },
	[MIN_BY] = { "min_by", "min_by(FIELD, BY), with up to 7 fields to go by", 2, MAX_ARGUMENTS,
		     ANY },
	[MAX_BY] = { "max_by", "max_by(FIELD, BY), with up to 7 fields to go by", 2, MAX_ARGUMENTS,
		     ANY },
};

// One entry of `compute`.
struct compute_call {
	gale_node *node;
	const char *option, *text;
	const char *name;
	enum function function;
	gale_list arguments;
	gale_kind kind; // of the first
	gale_meaning meaning; // likewise
};

static bool find_function(const struct compute_call *call, enum function *function)
{
	gale_speller speller = { .typed = call->name };
	for (*function = 0; *function < GALE_COUNT(signatures); ++*function) {
		const struct compute_signature *signature = &signatures[*function];
		gale_speller_offer(&speller, signature->name);
		if (strcmp(signature->name, call->name) != 0)
			continue;
		if (call->arguments.count < signature->fewest ||
		    call->arguments.count > signature->most)
			return gale_refuse(call->node, call->option, "expected %s, found \"%s\"",
					   signature->usage, call->text);
		return true;
	}
	return gale_refuse(
		call->node, call->option,
		"expected count, sum, min, max, or, mean, rate, stddev, stddev_pop, "
		"quantile, exact_quantile, distinct, exact_distinct, first, last, min_by "
		"or max_by, found \"%s\"%s",
		call->name, speller.hint);
}

static bool take_fraction(struct compute_call *call, double *fraction)
{
	const char *text = call->arguments.items[--call->arguments.count];
	if (gale_parse_value(GALE_DOUBLE, text, strlen(text), fraction) && *fraction >= 0 &&
	    *fraction <= 1)
		return true;
	return gale_refuse(call->node, call->option,
			   "expected a fraction from 0 to 1, such as 0.99, found \"%s\"", text);
}

static bool use_fields(struct compute_call *call, const struct compute_signature *signature)
{
	for (size_t i = call->arguments.count; i--;) {
		const gale_field *field =
			gale_use(call->node, call->option, call->arguments.items[i]);
		if (!field)
			return false;
		call->kind = field->kind;
		call->meaning = field->meaning;
		if (!(signature->kinds >> field->kind & 1))
			return gale_refuse(call->node, call->option,
					   "%s needs %s, but \"%s\" is %s", signature->name,
					   signature->wants, field->name,
					   gale_kind_name(field->kind));
	}
	return true;
}

static bool same_fields(gale_list left, gale_list right)
{
	bool same = left.count == right.count;
	for (size_t i = 0; same && i < left.count; i++)
		same = strcmp(left.items[i], right.items[i]) == 0;
	return same;
}

static struct accumulator *add_accumulator(struct aggregate_plan *plan, gale_node *node,
					   enum acc_type type, gale_list fields, gale_kind kind)
{
	struct accumulator *acc = &plan->accs[plan->acc_count];
	*acc = (struct accumulator){
		.type = type,
		.fields = fields,
		.kind = kind,
		.name = gale_node_sprintf(node, "_cell%u", plan->acc_count++),
	};
	return acc;
}

// Finds or adds an accumulator. Results that need the same one share it.
static const struct accumulator *
accumulator_for(struct aggregate_plan *plan, const struct compute_call *call, enum acc_type type)
{
	gale_list fields = type == ACC_COUNT ? (gale_list){ 0 } : call->arguments;
	const bool of_hashes = type == ACC_MULTISET && call->function == EXACT_DISTINCT;
	for (const struct accumulator *acc = plan->accs; acc < plan->accs + plan->acc_count; acc++)
		if (acc->type == type && acc->of_hashes == of_hashes &&
		    same_fields(acc->fields, fields))
			return acc;
	struct accumulator *acc = add_accumulator(plan, call->node, type, fields,
						  type == ACC_COUNT ? GALE_U64 : call->kind);
	acc->of_hashes = of_hashes;
	return acc;
}

// Results with the same order share a pick, and so come from the same row.
static struct accumulator *pick_for(struct aggregate_plan *plan, gale_node *node, gale_list order,
				    bool least)
{
	for (struct accumulator *acc = plan->accs; acc < plan->accs + plan->acc_count; acc++)
		if (acc_is_pick(acc) && acc->pick.least == least && same_fields(acc->fields, order))
			return acc;
	struct accumulator *acc = add_accumulator(plan, node, ACC_PICK, order, GALE_BYTES);
	acc->pick.least = least;
	acc->pick.fields =
		gale_node_alloc(node, MAX_ARGUMENTS + MAX_RESULTS, sizeof(*acc->pick.fields));
	for (size_t i = 0; i < order.count; i++)
		pick_add_field(&acc->pick, gale_use(node, NULL, order.items[i]));
	return acc;
}

static bool choose_pick(struct aggregate_plan *plan, const struct compute_call *call,
			struct result *result)
{
	const enum function function = result->function;
	gale_list order = call->arguments;
	if (function == MIN_BY || function == MAX_BY) {
		order = (gale_list){ order.items + 1, NULL, order.count - 1 };
	} else if (function == FIRST || function == LAST) {
		const gale_field *time = gale_schema_event_time(gale_offered(call->node, 0));
		if (!time)
			return gale_refuse(
				call->node, call->option,
				"%s goes by event time, and the input has none; give parse "
				"a time, or name a field to go by, as in %s(%s, FIELD)",
				call->name, function == FIRST ? "min_by" : "max_by",
				call->arguments.items[0]);
		const char **name = gale_node_alloc(call->node, 1, sizeof(*name));
		*name = time->name;
		order.items = name;
	}
	struct accumulator *acc =
		pick_for(plan, call->node, order,
			 function == MIN || function == FIRST || function == MIN_BY);
	result->picked =
		pick_add_field(&acc->pick, gale_use(call->node, NULL, call->arguments.items[0]));
	acc->type = acc->pick.has_views ? ACC_VIEW_PICK : ACC_PICK;
	result->acc = acc;
	result->kind = call->kind;
	plan->lends_views |= gale_kind_is_view(call->kind);
	return true;
}

static void choose_accumulators(struct aggregate_plan *plan, const struct compute_call *call,
				struct result *result)
{
	enum acc_type sum = call->kind == GALE_DOUBLE ? ACC_REAL_SUM : ACC_SUM, type;
	result->kind = GALE_DOUBLE;
	switch (result->function) {
	case SUM:
		type = sum;
		if (sum == ACC_SUM)
			result->kind = kind_is_signed(call->kind) ? GALE_I64 : GALE_U64;
		break;
	case MIN:
	case MAX:
	case OR:
		type = result->function == MIN   ? ACC_LEAST
		       : result->function == MAX ? ACC_GREATEST
						 : ACC_OR;
		result->kind = call->kind;
		break;
	case MEAN:
		// A sum of 64-bit integers can overflow although their mean fits.
		type = gale_kind_size(call->kind) == sizeof(uint64_t) ? ACC_REAL_SUM : ACC_SUM;
		result->count = accumulator_for(plan, call, ACC_COUNT);
		break;
	case RATE:
		type = call->arguments.count ? sum : ACC_COUNT;
		break;
	case STDDEV:
	case STDDEV_POP:
		type = ACC_SQUARES;
		result->count = accumulator_for(plan, call, ACC_COUNT);
		result->sum = accumulator_for(plan, call, ACC_REAL_SUM);
		break;
	case EXACT_QUANTILE:
		type = ACC_MULTISET;
		result->kind = call->kind;
		break;
	case EXACT_DISTINCT:
		type = ACC_MULTISET;
		result->kind = GALE_U64;
		break;
	case QUANTILE:
		type = ACC_QUANTILES;
		result->least = accumulator_for(plan, call, ACC_LEAST);
		result->greatest = accumulator_for(plan, call, ACC_GREATEST);
		break;
	default:
		type = result->function == COUNT ? ACC_COUNT : ACC_DISTINCT;
		result->kind = GALE_U64;
	}
	result->acc = accumulator_for(plan, call, type);
}

// The kinds of the arguments are named, since an accumulator's bytes depend on them.
static void describe_result(struct aggregate_plan *plan, const struct compute_call *call,
			    const struct result *result)
{
	gale_node *node = call->node;
	const char *text =
		gale_node_sprintf(node, "%s; %s: %s", plan->meaning, result->name, call->name);
	for (size_t i = 0; i < call->arguments.count; i++) {
		const gale_field *field = gale_use(node, NULL, call->arguments.items[i]);
		text = gale_node_sprintf(node, "%s%s%s %s", text, i ? ", " : "(",
					 gale_kind_name(field->kind), field->name);
	}
	if (result->function == QUANTILE || result->function == EXACT_QUANTILE)
		text = gale_node_sprintf(node, "%s, %s", text,
					 gale_show(GALE_DOUBLE, &result->fraction).text);
	plan->meaning = gale_node_sprintf(node, "%s%s", text, call->arguments.count ? ")" : "");
}

// The greatest protocol is a protocol, but their sum is just a number.
static gale_meaning meaning_of(enum function function, gale_meaning argument)
{
	if (argument == GALE_DURATION)
		return function == DISTINCT || function == EXACT_DISTINCT || function == RATE
			       ? GALE_NO_MEANING
			       : argument;
	const bool picks = function == MIN || function == MAX || function == EXACT_QUANTILE ||
			   function >= FIRST;
	return picks || (function == OR && argument == GALE_TCP_FLAGS) ? argument : GALE_NO_MEANING;
}

// The sum of a field that is always 1 is a count, which needs nobody to write or read that field.
static void count_ones(const struct aggregate_plan *plan, struct compute_call *call,
		       enum function *function)
{
	if ((*function != SUM && *function != RATE) || !call->arguments.count || plan->count_empty)
		return;
	const gale_field *field =
		gale_schema_find(gale_offered(call->node, 0), call->arguments.items[0]);
	if (!field || !field->always_one)
		return;
	*function = *function == SUM ? COUNT : RATE;
	call->name = signatures[*function].name;
	call->arguments.count = 0;
}

static bool add_result(struct aggregate_plan *plan, gale_node *node, const char *name,
		       const char *text)
{
	struct result *result = &plan->results[plan->result_count++];
	result->name = name;
	struct compute_call call = {
		.node = node,
		.option = gale_node_sprintf(node, "compute.%s", name),
		.text = text,
	};
	if (!call_split(node, call.option, text, &call.name, &call.arguments) ||
	    !find_function(&call, &result->function))
		return false;
	count_ones(plan, &call, &result->function);
	const enum function function = call.function = result->function;
	if ((function == QUANTILE || function == EXACT_QUANTILE) &&
	    !take_fraction(&call, &result->fraction))
		return false;
	if (function == RATE && !plan->windowed)
		return gale_refuse(node, call.option, "a rate needs a window, such as window: 1s");
	if (!use_fields(&call, &signatures[function]))
		return false;
	describe_result(plan, &call, result);
	result->meaning = meaning_of(function, call.meaning);
	if (function == COUNT && call.arguments.count)
		result->function = SUM;
	if (function >= FIRST || ((function == MIN || function == MAX) && call.kind > GALE_TIME))
		return choose_pick(plan, &call, result);
	choose_accumulators(plan, &call, result);
	return true;
}

static bool can_fuse(const struct accumulator *acc, const struct accumulator *other)
{
	if (acc->fused || other->is_fused)
		return false;
	if (acc->type == ACC_SUM)
		return other->type == ACC_COUNT && sum_is_narrow(acc->kind);
	return acc->type == ACC_LEAST && other->type == ACC_GREATEST && acc->kind != GALE_DOUBLE &&
	       same_fields(acc->fields, other->fields);
}

static void fuse_accumulators(struct aggregate_plan *plan)
{
	struct accumulator *const end = plan->accs + plan->acc_count;
	for (struct accumulator *acc = plan->accs; acc < end; acc++) {
		for (struct accumulator *other = plan->accs; other < end; other++) {
			if (can_fuse(acc, other)) {
				acc->fused = other;
				other->is_fused = true;
			}
		}
	}
}

static size_t size_in_state(const struct accumulator *acc)
{
	if (acc_is_word(acc))
		return sizeof(uint64_t);
	if (acc_is_pick(acc))
		return pick_state_size(&acc->pick);
	if (acc->type == ACC_MULTISET)
		return sizeof(struct multiset);
	return acc_is_sketch(acc) ? sizeof(gale_sketch) : sizeof(gale_sum);
}

static void lay_out_state(struct aggregate_plan *plan)
{
	unsigned columns = 0;
	for (struct accumulator *acc = plan->accs; acc < plan->accs + plan->acc_count; acc++) {
		acc->offset = plan->state_size;
		plan->state_size += size_in_state(acc);
		acc->first_column = columns;
		columns += acc->pick.count;
	}
}

static void inherit_mark(struct aggregate_plan *plan, gale_node *node, gale_role mark,
			 const char *name)
{
	const gale_field *field = gale_use_role(node, mark);
	if (!field)
		return;
	const char **names = gale_node_alloc(node, 1, sizeof *names);
	names[0] = field->name;
	const struct compute_call call = { node, .arguments = { names, NULL, 1 },
					   .kind = GALE_BOOL };
	plan->results[plan->result_count++] =
		(struct result){ name, OR, GALE_BOOL, accumulator_for(plan, &call, ACC_OR),
				 .mark = mark };
}

bool plan_compute(struct aggregate_plan *plan, gale_node *node)
{
	if (!plan->compute.count && !add_result(plan, node, "count", "count"))
		return false;
	for (size_t i = 0; i < plan->compute.count; i++)
		if (!add_result(plan, node, plan->compute.keys[i], plan->compute.items[i]))
			return false;
	inherit_mark(plan, node, GALE_MARK_PARTIAL, "partial");
	inherit_mark(plan, node, GALE_MARK_LOSSY, "lossy");
	inherit_mark(plan, node, GALE_MARK_SAMPLED, "sampled");
	for (unsigned i = 0; i < plan->acc_count; i++) {
		plan->has_sketches |= acc_is_sketch(&plan->accs[i]);
		plan->has_multisets |= plan->accs[i].type == ACC_MULTISET;
	}
	if ((plan->has_sketches && plan->overflow) || plan->count_empty)
		plan->row_count =
			accumulator_for(plan, &(struct compute_call){ .node = node }, ACC_COUNT);
	fuse_accumulators(plan);
	lay_out_state(plan);
	return true;
}
