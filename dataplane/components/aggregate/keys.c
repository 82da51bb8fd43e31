// SPDX-License-Identifier: BSD-3-Clause
// Works out key and row layouts, and converts keys between rows and the table's format.
#include <sys/param.h>

#include "../copies.h"
#include "layout.h"

enum { LONGEST_SPAN = 64 };

static bool is_single_view(const struct key_layout *key)
{
	return key->count == 1 && key->views;
}

void key_layout_init(struct key_layout *key, gale_list names, const gale_schema *input)
{
	*key = (struct key_layout){ .count = names.count };
	uint32_t in_row[MAX_KEYS];
	for (unsigned i = 0; i < key->count; i++) {
		struct key_part *part = &key->parts[i];
		const gale_field *field = gale_schema_find(input, names.items[i]);
		in_row[i] = field->offset;
		part->name = field->name;
		part->view = gale_kind_is_view(field->kind);
		part->size = part->view ? sizeof(uint32_t) : gale_kind_size(field->kind);
		key->views += part->view;
		key->size += part->size;
	}
	for (unsigned i = 0; i < key->count; i++)
		for (unsigned j = 0; j < key->count; j++)
			key->parts[i].offset += in_row[j] < in_row[i] ? key->parts[j].size : 0;
}

static uint32_t offset_if_used(const gale_field *field)
{
	return field && !field->unused ? field->offset : ABSENT;
}

static uint32_t offset_of(const gale_schema *schema, const char *name)
{
	return offset_if_used(name ? gale_schema_find(schema, name) : NULL);
}

static uint32_t role_offset(const gale_schema *schema, bool wanted, gale_role role)
{
	return offset_if_used(wanted ? gale_schema_role(schema, role) : NULL);
}

static uint32_t find_whole_key(const struct key_layout *key, const uint32_t *offsets)
{
	if (is_single_view(key))
		return offsets[0];
	if (key->views || !key->count || offsets[0] < key->parts[0].offset)
		return ABSENT;
	uint32_t start = offsets[0] - key->parts[0].offset;
	for (unsigned i = 0; i < key->count; i++)
		if (offsets[i] == ABSENT || offsets[i] != start + key->parts[i].offset)
			return ABSENT;
	return start;
}

static void find_spans(struct row_layout *layout, const struct key_layout *key)
{
	layout->span_count = 0;
	struct key_span *last = NULL;
	for (uint32_t in_key = 0; !key->views && in_key < key->size;) {
		unsigned k = 0;
		while (key->parts[k].offset != in_key)
			k++;
		const struct key_span span = { in_key, layout->keys[k], key->parts[k].size };
		in_key += span.size;
		if (span.in_row == ABSENT)
			last = NULL;
		else if (last && last->in_row + last->size == span.in_row &&
			 last->size + span.size <= LONGEST_SPAN)
			last->size += span.size;
		else
			*(last = &layout->spans[layout->span_count++]) = span;
	}
}

void row_layout_init_keys(struct row_layout *layout, const gale_schema *schema,
			  const struct key_layout *key)
{
	layout->schema = schema;
	layout->stride = schema->size;
	for (unsigned i = 0; i < key->count; i++)
		layout->keys[i] = offset_of(schema, key->parts[i].name);
	layout->whole_key = find_whole_key(key, layout->keys);
	find_spans(layout, key);
}

void row_layout_init(struct row_layout *layout, enum row_form form, const gale_schema *schema,
		     const struct aggregate_plan *plan, const struct key_layout *key)
{
	bool results = form == RESULT_ROWS;
	bool overflow = form == USER_ROWS ? plan->takes_overflow : plan->marks_overflow;
	// Without windows or records, an event time in a partial row is just a key field.
	bool timed = form == USER_ROWS ? plan->time != NULL : plan->windowed || plan->records;
	*layout = (struct row_layout){
		.form = form,
		.time = offset_if_used(timed ? gale_schema_event_time(schema) : NULL),
		.behind = role_offset(schema, results ? plan->windowed : timed, GALE_ROLE_BEHIND),
		.late = role_offset(schema, results && plan->windowed, GALE_MARK_LATE),
		.overflow = role_offset(schema, overflow, GALE_MARK_OVERFLOW),
		.partial = role_offset(schema, results, GALE_MARK_PARTIAL),
		.lossy = role_offset(schema, results, GALE_MARK_LOSSY),
		.inherits_partial = plan_inherits(plan, GALE_MARK_PARTIAL),
		.inherits_lossy = plan_inherits(plan, GALE_MARK_LOSSY),
		.reason = offset_of(schema, results && plan->records ? "reason" : NULL),
	};
	row_layout_init_keys(layout, schema, key);

	for (unsigned i = 0; i < (results ? plan->result_count : plan->acc_count); i++) {
		const struct accumulator *acc = &plan->accs[i];
		if (results && plan->results[i].mark)
			layout->values[i] = role_offset(schema, true, plan->results[i].mark);
		else if (form != USER_ROWS)
			layout->values[i] =
				offset_of(schema, results ? plan->results[i].name : acc->name);
		else if (acc->fields.count)
			layout->values[i] = offset_of(schema, acc->fields.items[0]);
		for (unsigned f = 0; form == USER_ROWS && f < acc->pick.count; f++)
			layout->pick_columns[acc->first_column + f] =
				offset_of(schema, acc->pick.fields[f].name);
	}
	layout->wide = wide_fold_plan(plan, layout);
}

static void copy_column(char *to, size_t to_stride, const char *from, size_t from_stride,
			size_t size, unsigned count)
{
#define COPY(size)                                                                                 \
	for (unsigned i = 0; i < count; i++)                                                       \
	memcpy(to + i * to_stride, from + i * from_stride, size)
	WITH_SIZE(size, COPY)
}

static void copy_span(char *to, size_t to_stride, const char *from, size_t from_stride, size_t size,
		      unsigned count)
{
#define COPY_SPAN(piece)                                                                           \
	for (unsigned i = 0; i < count; i++)                                                       \
	copy_pieces(to + i * to_stride, from + i * from_stride, size, piece)
	WITH_PIECE(size, COPY_SPAN)
}

void write_constant(const struct row_layout *to, uint32_t offset, const void *value, size_t size,
		    char *rows, unsigned count)
{
	if (offset != ABSENT)
		copy_column(rows + offset, to->stride, value, 0, size, count);
}

static size_t size_in_row(const struct key_part *part)
{
	return part->view ? sizeof(gale_text) : part->size;
}

// Fills the buffer with `count` views, one for each key, followed by the bytes that they point to.
static void gather_with_views(const struct key_layout *key, const struct row_layout *from,
			      const char *rows, unsigned count, gale_buffer *buffer)
{
	size_t total = count * (sizeof(gale_text) + key->size);
	for (unsigned k = 0; k < key->count; k++)
		for (unsigned i = 0; key->parts[k].view && i < count; i++)
			total += ((const gale_text *)(rows + i * from->stride + from->keys[k]))
					 ->size;
	gale_text *views = (gale_text *)gale_buffer_room(buffer, total);
	char *start = (char *)(views + count);

	for (unsigned i = 0; i < count; i++, rows += from->stride) {
		char *end = start + key->size;
		for (unsigned k = 0; k < key->count; k++) {
			const struct key_part *part = &key->parts[k];
			const void *value = rows + from->keys[k];
			if (!part->view) {
				copy_column(start + part->offset, 0, value, 0, part->size, 1);
				continue;
			}
			const gale_text *text = value;
			memcpy(start + part->offset, &(uint32_t){ text->size }, sizeof(uint32_t));
			if (text->size)
				end = mempcpy(end, text->data, text->size);
		}
		views[i] = (gale_text){ start, (size_t)(end - start) };
		start = end;
	}
}

struct key_array keys_read(const struct key_layout *key, const struct row_layout *from,
			   const char *rows, unsigned count, gale_buffer *buffer)
{
	if (from->whole_key != ABSENT)
		return (struct key_array){ rows + from->whole_key, from->stride };
	if (key->views) {
		gather_with_views(key, from, rows, count, buffer);
		return (struct key_array){ buffer->data, sizeof(gale_text) };
	}
	char *keys = gale_buffer_room(buffer, (size_t)count * key->size);
	for (const struct key_span *span = from->spans; span < from->spans + from->span_count;
	     span++)
		copy_span(keys + span->in_key, key->size, rows + span->in_row, from->stride,
			  span->size, count);
	return (struct key_array){ keys, key->size };
}

static void scatter_with_views(const struct key_layout *key, gale_text whole,
			       const struct row_layout *to, char *row)
{
	if (is_single_view(key)) {
		write_constant(to, to->keys[0], &whole, sizeof(whole), row, 1);
		return;
	}
	gale_text text = { whole.data + key->size, 0 };
	for (unsigned k = 0; k < key->count; k++) {
		const struct key_part *part = &key->parts[k];
		const void *value = whole.data + part->offset;
		if (part->view) {
			uint32_t size;
			memcpy(&size, value, sizeof(size));
			text = (gale_text){ text.data + text.size, size };
			value = &text;
		}
		write_constant(to, to->keys[k], value, size_in_row(part), row, 1);
	}
}

void keys_write(const struct key_layout *key, const gale_table *table, void *const *states,
		unsigned count, const struct row_layout *to, char *rows)
{
	static const char zeros[GALE_VIEW_PADDING];
	static const gale_text empty = { zeros, 0 };
	const size_t stride = to->stride;
	if (table && key->views) {
		for (unsigned i = 0; i < count; i++)
			scatter_with_views(key, gale_table_text(table, states[i]), to,
					   rows + i * stride);
		return;
	}
	for (unsigned k = 0; !table && k < key->count; k++)
		write_constant(to, to->keys[k], key->parts[k].view ? (const void *)&empty : zeros,
			       size_in_row(&key->parts[k]), rows, count);
	for (const struct key_span *span = to->spans; table && span < to->spans + to->span_count;
	     span++) {
		const char *first = gale_table_key(table, states[0]);
		const ptrdiff_t from_state = first + span->in_key - (const char *)states[0];
		const size_t size = span->size;
		char *column = rows + span->in_row;
#define SCATTER(piece)                                                                             \
	for (unsigned i = 0; i < count; i++)                                                       \
	copy_pieces(column + i * stride, (const char *)states[i] + from_state, size, piece)
		WITH_PIECE(size, SCATTER)
	}
}

void keys_copy(const struct key_layout *key, const struct row_layout *from, const char *source,
	       unsigned count, const struct row_layout *to, char *rows)
{
	for (unsigned k = 0; k < key->count; k++)
		copy_column(rows + to->keys[k], to->stride, source + from->keys[k], from->stride,
			    size_in_row(&key->parts[k]), count);
}
