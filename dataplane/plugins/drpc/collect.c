// SPDX-License-Identifier: BSD-3-Clause
// The drpc_collect bolt: reduces the rows of each request, and emits when their stage has ended.
#include <sys/param.h>

#include <gale/drpc.h>
#include <gale/state.h>
#include <gale/table.h>
#include <gale/value.h>

#include "drpc.h"

#define SWEEP_PERIOD (GALE_SECOND / 2)

enum { LIST_MAX = 16 << 20 };

enum drpc_operation { COUNT, DISTINCT, SUM, LIST };

struct drpc_collect_options {
	int compute;
	const char *field;
	bool partial;
	unsigned stage_input; // from here on, set by declare
	gale_kind field_kind;
};

struct drpc_total {
	union {
		uint64_t count;
		int64_t sum;
		double real_sum;
	};
	gale_table *seen;
	gale_buffer list;
	size_t charged;
};

struct drpc_collector {
	const struct drpc_collect_options *options;
	gale_account account;
	gale_table *requests;
	gale_time swept; // never goes back, so a request whose state was dropped stays expired
	gale_counter *open, *expired;
};

static void forget(struct drpc_collector *collector, struct drpc_total *total)
{
	gale_table_free(total->seen);
	gale_buffer_free(&total->list);
	gale_refund(&collector->account, total->charged);
	gale_table_remove(collector->requests, total);
}

static bool add_distinct(struct drpc_collector *collector, struct drpc_total *total,
			 const void *value)
{
	gale_kind kind = collector->options->field_kind;
	if (!total->seen)
		total->seen = gale_table_new_on(
			&collector->account,
			gale_kind_is_view(kind) ? GALE_TEXT_KEY : gale_kind_size(kind), 0);
	void *entry;
	bool added = gale_table_add(total->seen, value, 0, 1, &entry);
	total->count = gale_table_count(total->seen);
	return added;
}

static bool add_item(struct drpc_collector *collector, struct drpc_total *total, const void *value)
{
	if (total->list.size >= LIST_MAX)
		return false;
	gale_buffer_add_char(&total->list, total->list.size ? ',' : '[');
	gale_format_json(&total->list, collector->options->field_kind, value);
	if (!gale_charge(&collector->account, total->list.capacity - total->charged))
		return false;
	total->charged = total->list.capacity;
	return total->list.size < LIST_MAX;
}

// False if the result no longer fits.
static bool add(struct drpc_collector *collector, struct drpc_total *total, const void *value)
{
	gale_kind kind = collector->options->field_kind;
	switch ((enum drpc_operation)collector->options->compute) {
	case COUNT:
		total->count++;
		return true;
	case DISTINCT:
		return add_distinct(collector, total, value);
	case LIST:
		return add_item(collector, total, value);
	case SUM:
		break;
	}
	if (kind == GALE_DOUBLE) {
		total->real_sum += gale_load_double(kind, value);
		return true;
	}
	int64_t term = gale_load_integer(kind, value);
	return gale_kind_is_unsigned(kind)
		       ? !__builtin_add_overflow(total->count, (uint64_t)term, &total->count)
		       : !__builtin_add_overflow(total->sum, term, &total->sum);
}

static void emit_result(gale_task *task, unsigned row, uint64_t request, struct drpc_total *total)
{
	const struct drpc_collect_options *options = gale_options(task);
	const gale_field *fields = gale_output(task, 0)->fields;
	gale_text list = { 0 };
	if (options->compute == LIST) {
		gale_buffer_add_string(&total->list, total->list.size ? "]" : "[]");
		list = (gale_text){ total->list.data, total->list.size };
	}
	const void *values[] = { &request, list.data ? (void *)&list : &total->count };
	gale_out out = gale_out_begin(task, 0);
	char *result = gale_emit(&out, row);
	for (size_t i = 0; i < GALE_COUNT(values); i++)
		if (!fields[i].unused)
			memcpy(result + fields[i].offset, values[i],
			       gale_kind_size(fields[i].kind));
	gale_out_end(&out);
}

static unsigned execute(gale_task *task, const void *rows, unsigned count)
{
	struct drpc_collector *collector = gale_state(task);
	const struct drpc_collect_options *options = collector->options;
	bool ending = gale_current_input(task) == options->stage_input;
	const gale_schema *schema = gale_input_link(task, gale_current_input(task))->schema;
	const gale_field *id = gale_schema_find(schema, "request");
	const gale_field *field =
		options->field && !ending ? gale_schema_find(schema, options->field) : id;
	for (unsigned i = 0; i < count; i++) {
		const char *row = (const char *)rows + (size_t)i * schema->size;
		uint64_t request = *(const uint64_t *)gale_field_in(row, id);
		void *total;
		if (gale_drpc_expired(request, collector->swept) ||
		    !gale_table_add(collector->requests, &request, 0, 1, &total) ||
		    (!ending && !add(collector, total, gale_field_in(row, field)))) {
			gale_fail_row(task, i);
		} else if (ending) {
			emit_result(task, i, request, total);
			forget(collector, total);
		}
	}
	gale_counter_set(collector->open, gale_table_count(collector->requests));
	return count;
}

static void forget_before(struct drpc_collector *collector, gale_time time)
{
	collector->swept.ns = MAX(collector->swept.ns, time.ns);
	gale_table_cursor cursor = { 0 };
	for (struct drpc_total *total; (total = gale_table_next(collector->requests, &cursor));)
		if (gale_drpc_expired(*(const uint64_t *)gale_table_key(collector->requests, total),
				      time))
			forget(collector, total);
}

static void tick(gale_task *task)
{
	struct drpc_collector *collector = gale_state(task);
	size_t before = gale_table_count(collector->requests);
	forget_before(collector, gale_now());
	gale_counter_set(collector->open, gale_table_count(collector->requests));
	gale_count(collector->expired, before - gale_table_count(collector->requests));
}

static bool find_stage_input(gale_node *node, struct drpc_collect_options *options)
{
	unsigned stages = 0, inputs = gale_offered_inputs(node);
	for (unsigned i = 0; i < inputs; i++) {
		const gale_schema *offered = gale_offered(node, i);
		const gale_field *stage = gale_schema_find(offered, "stage");
		if (stage && stage->kind == GALE_U32 && offered->count == 2) {
			options->stage_input = i;
			stages++;
		}
	}
	return (stages == 1 && inputs > 1) ||
	       gale_refuse(node, NULL,
			   "besides its rows, it needs one stage of the drpc spout as "
			   "an input: {component: SPOUT, stream: stage1}");
}

static bool use_field(gale_node *node, struct drpc_collect_options *options)
{
	if ((options->compute == COUNT) != !options->field)
		return gale_refuse(node, "field", "count takes no field, and the others need one");
	if (!options->field)
		return true;
	const gale_field *field = gale_use(node, "field", options->field);
	if (!field)
		return false;
	options->field_kind = field->kind;
	for (unsigned i = 0; i < gale_offered_inputs(node); i++) {
		const gale_field *twin = gale_schema_find(gale_offered(node, i), options->field);
		if (i != options->stage_input && (!twin || twin->kind != field->kind))
			return gale_refuse(node, "field", "not every input has %s as %s",
					   field->name, gale_kind_name(field->kind));
	}
	return options->compute != SUM || gale_kind_is_number(field->kind) ||
	       gale_refuse(node, "field", "%s is not a number", field->name);
}

// A partial result is named `part`, so that drpc_return cannot mistake it for the answer.
static bool declare(gale_node *node, void *declared)
{
	static const char *const request = "request";
	struct drpc_collect_options *options = declared;
	if (!drpc_use_request(node) || !find_stage_input(node, options) ||
	    !use_field(node, options))
		return false;
	gale_kind kind = options->compute == LIST ? GALE_TEXT : GALE_U64;
	if (options->compute == SUM && !gale_kind_is_unsigned(options->field_kind))
		kind = options->field_kind == GALE_DOUBLE ? GALE_DOUBLE : GALE_I64;
	unsigned stream = gale_declare_stream(node, "default", NULL);
	return gale_declare_field(node, stream, (gale_field){ request, GALE_U64 }) &&
	       gale_declare_field(node, stream,
				  (gale_field){ options->partial ? "part" : "result", kind }) &&
	       (options->partial ||
		gale_declare_key(node, NULL, (gale_list){ &request, .count = 1 }));
}

static bool keeps_values_together(const gale_link *link, const char *field)
{
	bool together = strcmp(link->grouping, "fields") == 0;
	for (size_t i = 0; i < link->fields.count; i++)
		together &= strcmp(link->fields.items[i], field) == 0 ||
			    strcmp(link->fields.items[i], "request") == 0;
	return together;
}

static bool check_groupings(gale_task *task, const struct drpc_collect_options *options)
{
	const gale_link *link;
	for (unsigned i = 0; (link = gale_input_link(task, i)); i++) {
		if ((i == options->stage_input) != (strcmp(link->grouping, "all") == 0))
			return gale_abort(
				task,
				"with partial, the stage, and only that, needs grouping: all");
		if (i != options->stage_input && options->compute == DISTINCT &&
		    !keeps_values_together(link, options->field))
			return gale_abort(task,
					  "distinct parts add up only if %s is grouped with "
					  "fields: [request, %s]",
					  link->source, options->field);
	}
	return true;
}

static bool prepare(gale_task *task)
{
	struct drpc_collector *collector = gale_state(task);
	*collector =
		(struct drpc_collector){ .options = gale_options(task),
					 .account = { task },
					 .open = gale_gauge_new(task, "open_requests"),
					 .expired = gale_counter_new(task, "expired_requests") };
	collector->requests =
		gale_table_new_on(&collector->account, sizeof(uint64_t), sizeof(struct drpc_total));
	gale_tick_every(task, SWEEP_PERIOD);
	// A restart ends every caller's connection, so a checkpoint needs none of the requests.
	gale_hook_state(task, (gale_state_hooks){ .fixed = "it would lose its open requests" });
	return !collector->options->partial || gale_task_count(task) == 1 ||
	       check_groupings(task, collector->options);
}

static void cleanup(gale_task *task)
{
	struct drpc_collector *collector = gale_state(task);
	forget_before(collector, (gale_time){ INT64_MAX });
	gale_table_free(collector->requests);
}

static const gale_option option_table[] = {
	GALE_OPTION(struct drpc_collect_options, compute, CHOICE,
		    "what to make of a request's rows",
		    .choices = GALE_CHOICES("count", "distinct", "sum", "list"), .required = true),
	GALE_OPTION(struct drpc_collect_options, field, TEXT,
		    "the field to count distinct, add up or list as JSON"),
	GALE_OPTION(struct drpc_collect_options, partial, BOOL,
		    "spread each request over the tasks, which each emit a part for a later stage"),
};

GALE_BOLT(drpc_collect, .help = "reduces the rows of each DRPC request once they are complete",
	  .traits = GALE_MIXED_INPUTS | GALE_UNORDERED,
	  .options = GALE_OPTIONS(struct drpc_collect_options, option_table),
	  .state_size = sizeof(struct drpc_collector), .declare = declare, .prepare = prepare,
	  .cleanup = cleanup, .execute = execute, .tick = tick);
GALE_EXPORT(drpc_collect_bolt)
