// SPDX-License-Identifier: BSD-3-Clause
// delta: puts each row beside the previous row of its key.
#include "keyed.h"

struct delta_options {
	struct keyed_options keyed;
	gale_list fields; // declare fills in the default
	const char **names; // of their previous values
};

struct delta_task {
	struct keyed keyed;
	struct format_copies previous;
	const gale_field *gap, *first;
};

static const gale_field gap_field = { "gap", GALE_I64, .role = GALE_ROLE_DATA,
				      .help = "nanoseconds since the key's previous row" };
static const gale_field first_field = { "is_first", GALE_BOOL, .role = GALE_ROLE_DATA,
					.help = "the key has no previous row" };

static gale_list all_but_key(gale_node *node, gale_list key)
{
	const gale_schema *input = gale_offered(node, 0);
	const char **names = gale_node_alloc(node, input->count, sizeof *names);
	size_t count = 0;
	for (const gale_field *field = input->fields; field < input->fields + input->count; field++)
		if (keyed_is_column(field) &&
		    index_of(key.items, key.count, field->name) == key.count)
			names[count++] = field->name;
	return (gale_list){ names, .count = count };
}

static bool declare(gale_node *node, void *values)
{
	static const char *const stream = "default";
	struct delta_options *options = values;
	if (!keyed_declare_single(node, &options->keyed, false, (gale_list){ &stream, .count = 1 }))
		return false;
	const bool chosen = gale_option_given(node, "fields");
	if (!chosen)
		options->fields = all_but_key(node, options->keyed.by[LEFT]);
	options->names = gale_node_alloc(node, options->fields.count, sizeof *options->names);
	for (size_t i = 0; i < options->fields.count; i++) {
		const char *name = options->fields.items[i];
		options->names[i] = gale_node_sprintf(node, "previous_%s", name);
		if ((chosen && !gale_use(node, "fields", name)) ||
		    !gale_declare_copy(node, 0, options->names[i], LEFT, name))
			return false;
	}
	return (!gale_schema_event_time(gale_offered(node, 0)) ||
		gale_declare_field(node, 0, gap_field)) &&
	       gale_declare_field(node, 0, first_field);
}

// A first row stands in for its own predecessor, so that differences are 0 and not huge.
static bool visit(struct keyed *self, struct keyed_entry *entry, struct kept_row *row)
{
	const struct delta_task *delta = (struct delta_task *)self;
	const bool first = !entry || !keyed_remembers(self, entry, row);
	const struct kept_header *previous = first ? &row->header : &entry->lists->first->header;
	char *made = keyed_emit(self, 0, row, keyed_anchor(self, row, NULL),
				row->header.marks | previous->marks);
	copies_run(&delta->previous, made, previous);
	made[delta->first->offset] = first;
	if (delta->gap)
		*(uint64_t *)(made + delta->gap->offset) =
			(uint64_t)row->header.time - (uint64_t)previous->time;
	return true;
}

static void forget(struct keyed *self, struct keyed_entry *entry)
{
	if (entry->remembered)
		keyed_release(self, list_pop(entry->lists));
	entry->remembered = false;
}

// The row's own tree is complete once it has been emitted, so the copy that stays has no hold.
static void keep(struct keyed *self, struct keyed_entry *entry, struct kept_row *row)
{
	forget(self, entry);
	if (row == self->incoming || self->tracked) {
		keyed_release(self, row);
		// The budget may refuse a new key, but a known key must not lose its row.
		self->account.overdraw = true;
		row = keyed_copy(self, &row->header);
		self->account.overdraw = false;
	}
	list_append(entry->lists, row);
	entry->remembered = true;
	entry->last = row->header.at;
}

static const struct keyed_ops ops = { .lists = 1,
				      .marks_apart =
					      MARK(GALE_MARK_OVERFLOW) | MARK(GALE_MARK_LATE),
				      .advice = "set a shorter \"within\"",
				      .visit = visit,
				      .keep = keep,
				      .deadline = keyed_forgets_at,
				      .expire = forget };

static bool prepare(gale_task *task)
{
	const struct delta_options *options = gale_options(task);
	const gale_schema *output = gale_output(task, 0);
	struct delta_task *delta = gale_state(task);
	keyed_prepare(task, gale_options(task), &ops, 1);
	for (size_t i = 0; i < options->fields.count; i++)
		keyed_copy_field(&delta->keyed, LEFT, options->fields.items[i], options->names[i],
				 &delta->previous);
	delta->first = gale_schema_find(output, first_field.name);
	if (delta->keyed.inputs[LEFT].time)
		delta->gap = gale_schema_find(output, gap_field.name);
	keyed_start(&delta->keyed);
	return true;
}

static void cleanup(gale_task *task)
{
	struct delta_task *delta = gale_state(task);
	free(delta->previous.spans);
	keyed_cleanup(task);
}

static const gale_option options[] = {
	GALE_OPTION(struct keyed_options, by, LIST,
		    "fields that make the key; without any, all rows have one key"),
	GALE_OPTION(struct delta_options, fields, LIST,
		    "each field F here gets a previous_F; by default all but the key"),
	GALE_OPTION(struct keyed_options, within, DURATION,
		    "how long a row stays the previous one; without it, for the whole input"),
	GALE_OPTION(struct keyed_options, order, CHOICE,
		    "the order of a key's rows; by default time, if they have an event time",
		    .choices = ORDER_CHOICES),
};

GALE_BOLT(delta,
	  .help = "Puts each row beside the previous row of its key, as previous_F, gap and "
		  "is_first.",
	  .traits = GALE_REPLICATED, .options = GALE_OPTIONS(struct delta_options, options),
	  .state_size = sizeof(struct delta_task), .declare = declare, .prepare = prepare,
	  .cleanup = cleanup, KEYED_CALLBACKS);
GALE_EXPORT(delta_bolt)
