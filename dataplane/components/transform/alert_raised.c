// SPDX-License-Identifier: BSD-3-Clause
// Keeps the list of an alert's raised keys, and shows it on the web page.
#include <gale/raised.h>

#include "alert.h"

// The key's latest row follows this.
struct alert_shown {
	gale_text alert, state;
	gale_time since;
};

static const gale_field shown_fields[] = {
	GALE_FIELD(struct alert_shown, alert),
	GALE_FIELD(struct alert_shown, state),
	GALE_FIELD(struct alert_shown, since),
};

void alert_set_raised(struct alert *alert, struct alert_entry *entry, bool raised)
{
	if (raised == entry->raised)
		return;
	entry->raised = raised;
	if (alert->repeating == entry)
		alert->repeating = TAILQ_NEXT(entry, raised_link);
	entry->to_repeat = false;
	alert->raised_count += raised ? 1 : -1;
	if (raised)
		TAILQ_INSERT_TAIL(&alert->raised_keys, entry, raised_link);
	else
		TAILQ_REMOVE(&alert->raised_keys, entry, raised_link);
}

static gale_text text_of(const char *string)
{
	return (gale_text){ string, strlen(string) };
}

void alert_show_raised(gale_task *task)
{
	struct alert *alert = gale_state(task);
	if (alert->shows_none && alert->raised_count == 0)
		return;
	alert->shows_none = alert->raised_count == 0;

	const gale_schema *input = alert->input;
	const gale_schema own = GALE_SCHEMA(struct alert_shown, shown_fields);
	gale_field *fields = gale_scratch(task, (own.count + input->count) * sizeof(*fields));
	gale_schema schema = { memcpy(fields, shown_fields, sizeof(shown_fields)), own.count,
			       own.size + input->size };
	for (uint32_t i = 0; i < input->count; i++) {
		if (gale_schema_find(&own, input->fields[i].name))
			continue;
		fields[schema.count] = input->fields[i];
		fields[schema.count++].offset += own.size;
	}

	char *rows = gale_scratch(task, (size_t)GALE_RAISED_SHOWN * schema.size), *end = rows;
	unsigned count = 0;
	for (const struct alert_entry *entry = TAILQ_FIRST(&alert->raised_keys);
	     entry && count < GALE_RAISED_SHOWN; entry = TAILQ_NEXT(entry, raised_link), count++) {
		const struct alert_shown shown = {
			text_of(alert->options->name),
			text_of(entry->phase == CEASING ? "clearing" : "raised"),
			{ entry->phase == CEASING ? entry->since : entry->raised_since }
		};
		end = mempcpy(mempcpy(end, &shown, own.size), entry->row, input->size);
	}
	gale_show_raised(task, &schema, rows, count, alert->raised_count);
}
