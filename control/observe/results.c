// SPDX-License-Identifier: BSD-3-Clause
// Answers the verb `results`.
#include "control/observe/results.h"

#include <sys/param.h>

#include <gale/json.h>
#include <gale/value.h>

#include "control/observe/fields.h"

enum { LATEST_ROWS = 100, LATEST_WINDOWS = 60, WINDOW_ROWS = 3000, VALUE_BYTES = 256 };

struct sampled_row {
	const char *row;
	bool after_gap, before_gap; // rows next to it were not sampled
};

// A NUL becomes the symbol for one, because jansson does not read it back by default.
static json_t *value_to_json(const gale_field *field, const void *value)
{
	if (!gale_kind_is_view(field->kind))
		return gale_value_to_json(field->kind, value);
	const gale_text *whole = value;
	size_t size = MIN(whole->size, VALUE_BYTES);
	while (field->kind == GALE_TEXT && size < whole->size && size > VALUE_BYTES - 3 &&
	       (whole->data[size] & 0xc0) == 0x80)
		size--; // so that no character is split

	GALE_AUTO_BUFFER gale_buffer text = { 0 };
	if (field->kind == GALE_BYTES)
		gale_format_text(&text, GALE_BYTES, &(gale_text){ whole->data, size });
	for (size_t i = 0; field->kind == GALE_TEXT && i < size; i++) {
		if (whole->data[i])
			gale_buffer_add_char(&text, whole->data[i]);
		else
			gale_buffer_add_string(&text, "␀");
	}
	gale_buffer_add_string(&text, size < whole->size ? "…" : "");
	return lenient_string(gale_buffer_string(&text));
}

static json_t *row_to_json(const gale_schema *schema, const char *row)
{
	json_t *object = json_object();
	for (const gale_field *field = schema->fields; field < schema->fields + schema->count;
	     field++) {
		const void *value = gale_field_in(row, field);
		if (!field->unused && (!gale_field_is_mark(field) || *(const bool *)value))
			json_object_set_new(object, field->name, value_to_json(field, value));
	}
	return object;
}

// The fields of the option `by` of this component, or of the nearest upstream that has the trait.
static gale_list by_option(const struct component *component, unsigned trait)
{
	while (trait && !(component->traits & trait) && component->input_count == 1)
		component = component->inputs[0]->source;
	const gale_option_table *table = &component->type->options;
	for (uint32_t i = 0; (!trait || component->traits & trait) && i < table->count; i++)
		if (table->items[i].kind == GALE_OPTION_LIST &&
		    strcmp(table->items[i].name, "by") == 0)
			return *(const gale_list *)((const char *)component->options +
						    table->items[i].offset);
	return (gale_list){ 0 };
}

static json_t *names_in_use(const gale_schema *schema, gale_list names)
{
	json_t *used = json_array();
	for (size_t i = 0; i < names.count; i++) {
		const gale_field *field = gale_schema_find(schema, names.items[i]);
		if (field && !field->unused)
			json_array_append_new(used, lenient_string(field->name));
	}
	return used;
}

// The key of the aggregate that made the rows. If there is none, or a field of it has since been
// renamed or dropped, the fields that are not amounts stand in.
static json_t *key_names(const struct component *source, const gale_schema *schema)
{
	while (source->input_count == 1 &&
	       (source->traits & (GALE_REORDERS | GALE_RANKS)) != GALE_REORDERS)
		source = source->inputs[0]->source;
	const gale_list by = by_option(source, GALE_REORDERS);
	json_t *names = names_in_use(schema, by);
	if (source->traits & GALE_REORDERS && json_array_size(names) == by.count)
		return names;
	json_array_clear(names);
	for (const gale_field *field = schema->fields; field < schema->fields + schema->count;
	     field++)
		if (!field->unused && !field->role && field->kind != GALE_TIME &&
		    (!gale_kind_is_number(field->kind) || field->kind <= GALE_U16))
			json_array_append_new(names, lenient_string(field->name));
	return names;
}

// The fields that a sink reads, where they lie in the rows of its source. Free its `fields`.
static gale_schema fields_read(const struct subscription *input)
{
	gale_field *fields = gale_alloc(input->delivered.count + 1, sizeof(*fields));
	gale_schema read = { fields, .size = input->sent->size };
	for (uint32_t i = 0; i < input->delivered.count; i++) {
		const gale_field *field = &input->delivered.fields[i];
		if (!field->unused)
			fields[read.count++] = *gale_schema_find(input->sent, field->name);
	}
	return read;
}

static struct sampled_row *list_rows(const struct stream_sample *sample, size_t row_size,
				     size_t *count)
{
	struct sampled_row *rows = NULL;
	bool gap = sample->first > 0;
	*count = 0;
	for (const struct tap_batch *batch = sample->oldest; batch; batch = batch->next) {
		for (size_t i = 0; i < batch->count; i++)
			GALE_APPEND(rows, *count,
				    (struct sampled_row){ batch->rows + i * row_size, gap && i == 0,
							  batch->spent_credit &&
								  i + 1 == batch->count });
		gap = batch->spent_credit;
	}
	return rows;
}

static void add_latest_rows(json_t *output, const gale_schema *schema,
			    const struct sampled_row *rows, size_t count)
{
	json_t *latest = json_array();
	bool skips = false;
	for (size_t i = count > LATEST_ROWS ? count - LATEST_ROWS : 0; i < count; i++) {
		json_array_append_new(latest, row_to_json(schema, rows[i].row));
		skips |= rows[i].before_gap;
	}
	json_object_set_new(output, "rows", latest);
	json_object_set_new(output, "skips", json_boolean(skips));
}

static json_t *find_window(json_t *windows, const char *start)
{
	for (size_t i = json_array_size(windows); i--;)
		if (text_is(json_array_get(windows, i), "start", start))
			return json_array_get(windows, i);
	return NULL;
}

// Goes back from the newest row until there are enough windows or rows. Returns the index of the
// oldest row to show.
static size_t first_row_shown(const gale_field *window, const struct sampled_row *rows,
			      size_t count)
{
	int64_t starts[LATEST_WINDOWS];
	size_t first = count, windows = 0;
	for (; first > 0 && count - first < WINDOW_ROWS; first--) {
		const int64_t start = *(const int64_t *)gale_field_in(rows[first - 1].row, window);
		size_t known = windows;
		while (known > 0 && starts[known - 1] != start)
			known--;
		if (known == 0 && windows == LATEST_WINDOWS)
			break;
		if (known == 0)
			starts[windows++] = start;
	}
	return first;
}

static void add_windows(json_t *output, const gale_schema *schema, const gale_field *field,
			const struct sampled_row *rows, size_t count)
{
	json_t *windows = json_array();
	const size_t first = first_row_shown(field, rows, count);
	for (size_t i = first; i < count; i++) {
		const gale_shown start = gale_show(GALE_TIME, gale_field_in(rows[i].row, field));
		json_t *window = find_window(windows, start.text);
		if (!window) {
			window = json_pack("{ss sb s[]}", "start", start.text, "whole", true,
					   "rows");
			json_array_append_new(windows, window);
		}
		json_array_append_new(member(window, "rows"), row_to_json(schema, rows[i].row));
		if (rows[i].after_gap || rows[i].before_gap)
			json_object_set(window, "whole", json_false());
	}
	if (first > 0) {
		const void *start = gale_field_in(rows[first - 1].row, field);
		json_object_set(find_window(windows, gale_show(GALE_TIME, start).text), "whole",
				json_false());
	}
	json_object_set_new(output, "window", lenient_string(field->name));
	json_object_set_new(output, "period", json_integer(field->period));
	json_object_set_new(output, "windows", windows);
}

static json_t *describe_output(struct samples *samples, const struct subscription *input)
{
	const gale_schema schema = fields_read(input);
	json_t *output = json_pack(
		"{so so so so so so so}", "component", lenient_string(input->target->name), "type",
		lenient_string(input->target->type->name), "source",
		lenient_string(input->source->name), "stream", lenient_string(input->link.stream),
		"fields", samples_describe(&schema), "keys", key_names(input->source, &schema),
		"ranked_by", names_in_use(&schema, by_option(input->source, GALE_RANKS)));

	pthread_mutex_lock(&samples->lock);
	size_t count;
	GALE_AUTO_FREE struct sampled_row *rows =
		list_rows(samples_read(samples, input->source, input->stream), schema.size, &count);
	// An alert's rows pass on a window, but they come at times of their own.
	const gale_field *window = gale_schema_role(&schema, GALE_ROLE_WINDOW);
	if (window && window->event_time)
		add_windows(output, &schema, window, rows, count);
	else
		add_latest_rows(output, &schema, rows, count);
	pthread_mutex_unlock(&samples->lock);
	free((void *)schema.fields);
	return output;
}

static void add_count(json_t *object, const char *key, json_int_t more)
{
	json_object_set_new(object, key, json_integer(integer_at(object, key) + more));
}

// Returns NULL unless a task of the component in this worker shows alerts.
static json_t *describe_alerts(const struct engine *engine, const struct component *component)
{
	json_t *alerts = NULL;
	for (unsigned i = 0; i < component->tasks.count; i++) {
		gale_task *task = component_task(engine, component, i);
		struct tap_raised *raised = task->remote ? NULL : tap_borrow_raised(task);
		if (!raised)
			continue;
		const gale_schema *schema = &raised->schema;
		if (!alerts)
			alerts = json_pack("{so so so s[]}", "component",
					   lenient_string(component->name), "fields",
					   samples_describe(schema), "keys",
					   names_in_use(schema, by_option(component, 0)), "rows");
		add_count(alerts, "raised", (json_int_t)raised->total);
		for (size_t row = 0; row < raised->batch->count; row++)
			json_array_append_new(
				member(alerts, "rows"),
				row_to_json(schema, raised->batch->rows + row * schema->size));
		tap_return_raised(task, raised);
	}
	return alerts;
}

json_t *results_handle(struct samples *samples)
{
	struct engine *engine = samples->engine;
	const struct graph *graph = engine->graph;
	json_t *outputs = json_array(), *alerts = json_array();
	for (unsigned i = 0; i < graph->component_count; i++) {
		const struct component *component = graph->components[i];
		for (unsigned k = 0;
		     k < component->input_count && component_is_sink(graph, component); k++)
			json_array_append_new(outputs,
					      describe_output(samples, component->inputs[k]));
		pthread_mutex_lock(&engine->shape_lock);
		json_array_append_new(alerts, describe_alerts(engine, component));
		pthread_mutex_unlock(&engine->shape_lock);
	}
	return json_pack("{so so}", "outputs", outputs, "alerts", alerts);
}

// Times in RFC 3339 sort as text.
static void merge_window(json_t *windows, json_t *window)
{
	const char *start = text_at(window, "start");
	json_t *same = find_window(windows, start);
	if (same) {
		json_array_extend(member(same, "rows"), member(window, "rows"));
		if (!json_is_true(member(window, "whole")))
			json_object_set(same, "whole", json_false());
		return;
	}
	size_t at = json_array_size(windows);
	while (at > 0 && strcmp(text_at(json_array_get(windows, at - 1), "start"), start) > 0)
		at--;
	json_array_insert(windows, at, window);
}

static void merge_alerts(json_t *all, json_t *alerts)
{
	size_t i;
	json_t *known;
	json_array_foreach(all, i, known) {
		if (text_is(known, "component", text_at(alerts, "component"))) {
			add_count(known, "raised", integer_at(alerts, "raised"));
			json_array_extend(member(known, "rows"), member(alerts, "rows"));
			return;
		}
	}
	json_array_append(all, alerts);
}

// Every worker lists the same outputs.
void results_merge(json_t *reply, const json_t *other)
{
	size_t i, k;
	json_t *item, *window;
	json_array_foreach(member(other, "outputs"), i, item) {
		json_t *output = json_array_get(member(reply, "outputs"), i);
		json_array_extend(member(output, "rows"), member(item, "rows"));
		if (json_is_true(member(item, "skips")))
			json_object_set(output, "skips", json_true());
		json_array_foreach(member(item, "windows"), k, window)
			merge_window(member(output, "windows"), window);
	}
	json_array_foreach(member(other, "alerts"), i, item)
		merge_alerts(member(reply, "alerts"), item);
}
