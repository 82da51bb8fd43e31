// SPDX-License-Identifier: BSD-3-Clause
// Reads an aggregate's `compute` option into results and the cells behind them.
#include <ctype.h>

#include <gale/sketch.h>
#include <gale/value.h>

#include "plan.h"

#define KIND(kind) (1u << GALE_##kind)
#define INTEGERS (KIND(U8) | KIND(U16) | KIND(U32) | KIND(U64) | KIND(I32) | KIND(I64))
#define NUMBERS (INTEGERS | KIND(DOUBLE))

static const struct signature {
	const char *name, *usage;
	unsigned fewest, most; // arguments
	unsigned kinds; // of the first
	const char *wants;
} signatures[] = {
	[COUNT] = { "count", "count", 0, 0 },
	[SUM] = { "sum", "sum(FIELD)", 1, 1, NUMBERS | KIND(BOOL), "a number" },
	[MIN] = { "min", "min(FIELD)", 1, 1, NUMBERS | KIND(BOOL) | KIND(TIME),
		  "a number or time" },
	[MAX] = { "max", "max(FIELD)", 1, 1, NUMBERS | KIND(BOOL) | KIND(TIME),
		  "a number or time" },
	[OR] = { "or", "or(FIELD)", 1, 1, INTEGERS | KIND(BOOL), "an integer or bool" },
	[MEAN] = { "mean", "mean(FIELD)", 1, 1, NUMBERS | KIND(BOOL), "a number" },
	[RATE] = { "rate", "rate or rate(FIELD)", 0, 1, NUMBERS | KIND(BOOL), "a number" },
	[QUANTILE] = { "quantile", "quantile(FIELD, 0.99)", 2, 2, NUMBERS, "a number" },
	[DISTINCT] = { "distinct", "distinct(FIELD), or up to 8 fields", 1, MOST_ARGUMENTS, ~0u },
};

// One entry of `compute`.
struct call {
	gale_node *node;
	const char *option, *text;
	const char *name;
	gale_list arguments;
	gale_kind kind; // of the first
};

static const char *trimmed(gale_node *node, const char *start, const char *end)
{
	while (start < end && isspace((unsigned char)*start))
		start++;
	while (start < end && isspace((unsigned char)end[-1]))
		end--;
	return gale_node_sprintf(node, "%.*s", (int)(end - start), start);
}

static bool split_call(struct call *call)
{
	const char *open = strchrnul(call->text, '('), *close = strchr(open, ')');
	call->name = trimmed(call->node, call->text, open);
	if (!*open)
		return true;
	if (!close)
		return gale_refuse(call->node, call->option, "\"%s\" lacks its \")\"", call->text);
	if (*trimmed(call->node, close + 1, strchr(close, '\0')))
		return gale_refuse(
			call->node, call->option,
			"expected one function of fields, found \"%s\"; do arithmetic in a "
			"project before or after",
			call->text);
	if (!*trimmed(call->node, open + 1, close))
		return true;

	const char **items = gale_node_alloc(call->node, MOST_ARGUMENTS + 1, sizeof(*items));
	call->arguments.items = items;
	for (const char *at = open; at < close && call->arguments.count <= MOST_ARGUMENTS;) {
		const char *end = at + 1 + strcspn(at + 1, ",)");
		items[call->arguments.count++] = trimmed(call->node, at + 1, end);
		at = end;
	}
	return true;
}

static bool find_function(const struct call *call, enum function *function)
{
	gale_speller speller = { .typed = call->name };
	for (*function = 0; *function < GALE_COUNT(signatures); ++*function) {
		const struct signature *signature = &signatures[*function];
		gale_speller_offer(&speller, signature->name);
		if (strcmp(signature->name, call->name) != 0)
			continue;
		if (call->arguments.count < signature->fewest ||
		    call->arguments.count > signature->most)
			return gale_refuse(call->node, call->option, "expected %s, found \"%s\"",
					   signature->usage, call->text);
		return true;
	}
	return gale_refuse(call->node, call->option,
			   "expected count, sum, min, max, or, mean, rate, quantile or distinct, "
			   "found \"%s\"%s",
			   call->name, speller.hint);
}

static bool take_fraction(struct call *call, double *fraction)
{
	const char *text = call->arguments.items[--call->arguments.count];
	if (gale_parse_value(GALE_DOUBLE, text, strlen(text), fraction) && *fraction >= 0 &&
	    *fraction <= 1)
		return true;
	return gale_refuse(call->node, call->option,
			   "expected a fraction from 0 to 1, such as 0.99, found \"%s\"", text);
}

static bool use_fields(struct call *call, const struct signature *signature)
{
	for (size_t i = call->arguments.count; i--;) {
		const gale_field *field =
			gale_use(call->node, call->option, call->arguments.items[i]);
		if (!field)
			return false;
		call->kind = field->kind;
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

// Results share the cells that they have in common.
static const struct cell *cell_for(struct plan *plan, const struct call *call, enum cell_type type)
{
	gale_list fields = type == CELL_COUNT ? (gale_list){ 0 } : call->arguments;
	for (unsigned i = 0; i < plan->cell_count; i++)
		if (plan->cells[i].type == type && same_fields(plan->cells[i].fields, fields))
			return &plan->cells[i];

	struct cell *cell = &plan->cells[plan->cell_count];
	*cell = (struct cell){
		.type = type,
		.fields = fields,
		.kind = type == CELL_COUNT ? GALE_U64 : call->kind,
		.offset = plan->state_size,
		.name = gale_node_sprintf(call->node, "_cell%u", plan->cell_count++),
	};
	plan->has_sketches |= cell_is_sketch(cell);
	plan->state_size += cell_is_word(cell)     ? sizeof(uint64_t)
			    : cell_is_sketch(cell) ? sizeof(gale_sketch)
						   : sizeof(gale_sum);
	return cell;
}

static void choose_cells(struct plan *plan, const struct call *call, struct result *result)
{
	enum cell_type sum = call->kind == GALE_DOUBLE ? CELL_REAL_SUM : CELL_SUM, type;
	result->kind = GALE_DOUBLE;
	switch (result->function) {
	case SUM:
		type = sum;
		if (sum == CELL_SUM)
			result->kind = kind_is_signed(call->kind) ? GALE_I64 : GALE_U64;
		break;
	case MIN:
	case MAX:
	case OR:
		type = result->function == MIN   ? CELL_LEAST
		       : result->function == MAX ? CELL_GREATEST
						 : CELL_OR;
		result->kind = call->kind;
		break;
	case MEAN:
		// The sum of wide integers may outgrow a word though their mean does not.
		type = gale_kind_size(call->kind) == sizeof(uint64_t) ? CELL_REAL_SUM : CELL_SUM;
		result->count = cell_for(plan, call, CELL_COUNT);
		break;
	case RATE:
		type = call->arguments.count ? sum : CELL_COUNT;
		break;
	case QUANTILE:
		type = CELL_QUANTILES;
		result->least = cell_for(plan, call, CELL_LEAST);
		result->greatest = cell_for(plan, call, CELL_GREATEST);
		break;
	default:
		type = result->function == COUNT ? CELL_COUNT : CELL_DISTINCT;
		result->kind = GALE_U64;
	}
	result->cell = cell_for(plan, call, type);
}

static bool add_result(struct plan *plan, gale_node *node, const char *name, const char *text)
{
	struct result *result = &plan->results[plan->result_count++];
	result->name = name;
	struct call call = {
		.node = node,
		.option = gale_node_sprintf(node, "compute.%s", name),
		.text = text,
	};
	if (!split_call(&call) || !find_function(&call, &result->function))
		return false;
	if (result->function == QUANTILE && !take_fraction(&call, &result->fraction))
		return false;
	if (result->function == RATE && !plan->window)
		return gale_refuse(node, call.option, "a rate needs a window, such as window: 1s");
	if (!use_fields(&call, &signatures[result->function]))
		return false;
	choose_cells(plan, &call, result);
	return true;
}

static bool can_carry(const struct cell *cell, const struct cell *other)
{
	if (cell->passenger || other->is_passenger)
		return false;
	if (cell->type == CELL_SUM)
		return other->type == CELL_COUNT && sum_is_narrow(cell->kind);
	return cell->type == CELL_LEAST && other->type == CELL_GREATEST &&
	       cell->kind != GALE_DOUBLE && same_fields(cell->fields, other->fields);
}

static void pair_cells(struct plan *plan)
{
	for (struct cell *cell = plan->cells; cell < plan->cells + plan->cell_count; cell++) {
		for (struct cell *other = plan->cells; other < plan->cells + plan->cell_count;
		     other++) {
			if (can_carry(cell, other)) {
				cell->passenger = other;
				other->is_passenger = true;
			}
		}
	}
}

bool plan_compute(struct plan *plan, gale_node *node)
{
	if (!plan->compute.count)
		return add_result(plan, node, "count", "count");
	for (size_t i = 0; i < plan->compute.count; i++)
		if (!add_result(plan, node, plan->compute.keys[i], plan->compute.items[i]))
			return false;
	if (plan->has_sketches && plan->live)
		plan->tally = cell_for(plan, &(struct call){ .node = node }, CELL_COUNT);
	pair_cells(plan);
	return true;
}
