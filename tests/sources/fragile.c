// SPDX-License-Identifier: BSD-3-Clause
// A bolt for the tests of crashes and of standard error. It passes its rows on, and acts on those
// whose text begins with certain words.
#include <assert.h>
#include <stdio.h>
#include <unistd.h>

#include <gale/gale.h>
#include <gale/value.h>

struct fragile_row {
	gale_text text;
};

struct fragile_options {
	const char *field;
	bool repaired;
};

static bool begins(gale_text text, const char *word)
{
	return text.size >= strlen(word) && memcmp(text.data, word, strlen(word)) == 0;
}

// NOLINTNEXTLINE(misc-no-recursion)
static unsigned overflow_stack(unsigned depth)
{
	volatile unsigned frame[64] = { depth };
	return depth ? overflow_stack(depth + 1) + frame[0] : 0;
}

static void act_on(gale_task *task, gale_text text)
{
	static int *volatile nowhere;
	if (begins(text, "fault"))
		*nowhere = 1;
	if (begins(text, "overflow"))
		overflow_stack(1);
	assert(!begins(text, "assert"));
	if (begins(text, "hang") && fputs("hanging\n", stderr))
		pause();
	if (begins(text, "noise")) {
		gale_warn(task, "%60000s", "a warning");
		fprintf(stderr, "%60000s\n", "a print");
	}
}

static unsigned execute(gale_task *task, const void *rows, unsigned count)
{
	const struct fragile_options *options = gale_options(task);
	const gale_schema *input = gale_input(task);
	const gale_field *field = gale_schema_find(input, options->field);
	gale_out out = gale_out_begin(task, 0);
	for (unsigned i = 0; i < count; i++) {
		const gale_text *text = gale_field_in((const char *)rows + i * input->size, field);
		if (!options->repaired)
			act_on(task, *text);
		if (!options->repaired && begins(*text, "refuse")) {
			gale_fail_row(task, i);
			continue;
		}
		struct fragile_row *row = gale_emit(&out, i);
		row->text = *text;
	}
	gale_out_end(&out);
	return count;
}

static bool declare(gale_node *node, void *options)
{
	(void)options;
	gale_use_all(node);
	return true;
}

static const gale_option options[] = {
	GALE_OPTION(struct fragile_options, field, TEXT, "the text", .fallback = "text"),
	GALE_OPTION(struct fragile_options, repaired, BOOL, "only pass the rows on"),
};

GALE_BOLT(fragile, .options = GALE_OPTIONS(struct fragile_options, options),
	  .output = GALE_FIELDS(struct fragile_row, text), .declare = declare, .execute = execute);
GALE_EXPORT(fragile_bolt)
