// SPDX-License-Identifier: BSD-3-Clause
// The defaults of print that depend on where its rows come from and go to.
#include <unistd.h>

#include <gale/value.h>

#include "columns.h"
#include "print.h"

enum { DEFAULT_TABLE_ROWS = 20 };

static bool is_printed(const struct print_options *options, const char *name)
{
	for (size_t i = 0; i < options->fields.count; i++)
		if (strcmp(options->fields.items[i], name) == 0)
			return true;
	return !options->fields.count;
}

static bool declare_output(gale_node *node, struct print_options *options)
{
	if (options->file && strcmp(options->file, "-") == 0)
		options->file = NULL;
	bool rotates = options->rotate_size || options->rotate_every;
	if (rotates && !options->file)
		return gale_refuse(node, options->rotate_size ? "rotate_size" : "rotate_every",
				   "only a file can be rotated: set file");
	if (options->keep && !rotates)
		return gale_refuse(node, "keep", "it needs rotate_size or rotate_every");
	// What a live run wrote before a restart cannot be made again.
	if (!gale_option_given(node, "append"))
		options->append = rotates || gale_offered_live(node);
	if (!gale_option_given(node, "format"))
		options->format =
			!options->file && isatty(STDOUT_FILENO) ? FORMAT_TABLE : FORMAT_JSON;
	if (options->file)
		gale_declare_traits(node, GALE_EXTERNAL | GALE_TOGETHER);
	options->output =
		(struct output_options){ options->file, options->append, options->rotate_size,
					 options->rotate_every, options->keep };
	return true;
}

// Results follow their key, so the last number is the likeliest to be one.
static const char *default_sort(const gale_schema *offered, const struct print_options *options)
{
	const char *name = NULL;
	for (uint32_t i = 0; i < offered->count; i++) {
		const gale_field *field = &offered->fields[i];
		if (!gale_kind_is_number(field->kind) || !is_printed(options, field->name))
			continue;
		name = field->name;
		if (strcmp(name, "bytes") == 0 || strcmp(name, "count") == 0)
			break;
	}
	return name;
}

static bool declare_table(gale_node *node, struct print_options *options)
{
	const gale_schema *offered = gale_offered(node, 0);
	unsigned order = gale_offered_order(node);
	bool comes_at_once = options->windowed || !gale_schema_event_time(offered);
	if (!options->sort && order == GALE_REORDERS && comes_at_once)
		options->sort = default_sort(offered, options);
	if (options->sort && !gale_option_given(node, "rows"))
		options->rows = DEFAULT_TABLE_ROWS;
	options->streaming = !options->sort && !options->rows && !options->windowed &&
			     (!order || !comes_at_once);
	return !options->sort || gale_use(node, "sort", options->sort);
}

bool print_declare(gale_node *node, void *untyped)
{
	struct print_options *options = untyped;
	if (!declare_output(node, options) || !columns_use(node, "fields", options->fields))
		return false;

	const gale_field *time = gale_schema_event_time(gale_offered(node, 0));
	bool many_senders = gale_offered_tasks(node) > 1, table = options->format == FORMAT_TABLE;
	bool order_given = gale_option_given(node, "ordered");
	unsigned order = gale_offered_order(node);
	options->windowed =
		time && time->role == GALE_ROLE_WINDOW && is_printed(options, time->name);
	if (!order_given)
		options->ordered = options->windowed || (!order && !gale_offered_live(node));
	options->merges_windows = options->windowed && (options->ordered || table);

	if (order || (order_given && !options->ordered))
		gale_declare_traits(node, GALE_UNORDERED);
	if (many_senders && !options->ordered && !table)
		gale_declare_traits(node, GALE_REPLICATED);
	return !table || declare_table(node, options);
}
