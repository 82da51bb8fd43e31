// SPDX-License-Identifier: BSD-3-Clause
// gale components: describes the types, from their own option tables and schemas.
#include <inttypes.h>
#include <stdlib.h>

#include <gale/buffer.h>
#include <gale/memory.h>

#include "apps/cli/internal.h"
#include "control/topology/plugin.h"
#include "control/topology/topology.h"
#include "dataplane/graph/registry.h"

enum { NAME_COLUMN = 16, HELP_COLUMN = 28 };

static const char *const kind_names[] = {
	[GALE_OPTION_BOOL] = "bool",     [GALE_OPTION_INTEGER] = "integer",
	[GALE_OPTION_NUMBER] = "number", [GALE_OPTION_DURATION] = "duration",
	[GALE_OPTION_SIZE] = "size",     [GALE_OPTION_TEXT] = "text",
	[GALE_OPTION_CHOICE] = "choice", [GALE_OPTION_LIST] = "list",
	[GALE_OPTION_MAP] = "map",       [GALE_OPTION_JSON] = "structure",
};

static void print_entry(const char *name, const char *kind, const char *help)
{
	cli_wrap(stdout, help ? help : "", printf("  %-*s %s", NAME_COLUMN - 1, name, kind),
		 HELP_COLUMN);
}

static void print_option(const gale_option *option)
{
	GALE_AUTO_BUFFER gale_buffer help = { 0 };
	gale_buffer_add_string(&help, option->help ? option->help : "");
	for (size_t i = 0; option->choices && option->choices[i]; i++)
		gale_buffer_printf(&help, "%s%s", i > 0 ? ", " : ": ", option->choices[i]);
	if (option->kind == GALE_OPTION_INTEGER && option->max != 0)
		gale_buffer_printf(&help, ", %" PRId64 " to %" PRId64, option->min, option->max);
	if (option->fallback != NULL)
		gale_buffer_printf(&help, " (default %s)", option->fallback);
	if (option->required)
		gale_buffer_add_string(&help, " (required)");
	print_entry(option->name, kind_names[option->kind], gale_buffer_string(&help));
}

static void print_options(const char *title, const gale_option_table *table)
{
	if (table->count > 0)
		printf("\n%s:\n", title);
	for (uint32_t i = 0; i < table->count; i++)
		print_option(&table->items[i]);
}

static void print_schema(const char *title, const gale_schema *schema)
{
	if (schema->count > 0)
		printf("\n%s:\n", title);
	for (uint32_t i = 0; i < schema->count; i++)
		print_entry(schema->fields[i].name, gale_kind_name(schema->fields[i].kind),
			    schema->fields[i].help);
}

static int describe(const cli_call *call, const char *name)
{
	gale_speller speller = { .typed = name };
	const gale_type *type = plugin_find_type(name, &speller);
	if (type == NULL)
		return cli_usage_error(call, "unknown type \"%s\"%s", name, speller.hint);
	printf("%s (%s)\n", type->name, type->next ? "spout" : "bolt");
	if (type->help != NULL)
		cli_wrap(stdout, type->help, 0, 0);
	print_options("Options", &type->options);
	print_schema("Reads", &type->input);
	print_schema("Emits", &type->output);
	return CLI_OK;
}

static int compare_types(const void *left, const void *right)
{
	return strcmp(((const struct registry_entry *)left)->name,
		      ((const struct registry_entry *)right)->name);
}

static void list_types(const char *title, bool spouts)
{
	printf("%s:\n", title);
	for (size_t i = 0; i < registry.types.count; i++) {
		const gale_type *type = registry.types.entries[i].definition;
		if ((type->next != NULL) != spouts)
			continue;
		char *sentence = gale_strdup(type->help ? type->help : ""),
		     *end = strstr(sentence, ". ");
		if (end != NULL)
			end[1] = '\0';
		cli_wrap(stdout, sentence, printf("  %s", type->name), NAME_COLUMN + 2);
		free(sentence);
	}
}

static int list(void)
{
	plugin_load_all_shipped();
	qsort(registry.types.entries, registry.types.count, sizeof(struct registry_entry),
	      compare_types);
	list_types("Spouts", true);
	list_types("\nBolts", false);
	for (size_t i = 0; i < registry.groupings.count; i++)
		printf("%s  %s\n", i == 0 ? "\nCustom groupings:\n" : "",
		       registry.groupings.entries[i].name);
	print_options("Options of every component", &common_option_table);
	print_options("Settings at the top of a topology file", &settings_table);
	puts("\n'gale components TYPE' describes one.");
	return CLI_OK;
}

static int components(const cli_call *call)
{
	gale_list plugins = cli_values(call, "plugin");
	for (size_t i = 0; i < plugins.count; i++) {
		const char *written = plugins.items[i];
		GALE_AUTO_FREE char *path =
			gale_sprintf("%s%s", strchr(written, '/') ? "" : "./", written);
		GALE_AUTO_FREE char *error = plugin_load(path);
		int status =
			error ? cli_usage_error(call, "plugin %s: %s", written, error) : CLI_OK;
		if (status != CLI_OK)
			return status;
	}
	return call->arguments.count > 0 ? describe(call, call->arguments.items[0]) : list();
}

static const cli_option options[] = {
	{ "plugin", "FILE", "include the types of this plugin", .repeats = true },
	{ 0 },
};

CLI_VERB(components, .section = CLI_WRITE, .summary = "list the types of spouts and bolts",
	 .arguments = "[TYPE]", .max_arguments = 1,
	 .description = "Lists the types that a topology can name, or describes the options and "
			"fields of one.",
	 .options = CLI_OPTIONS(options),
	 .examples = CLI_EXAMPLES({ "components packets", "The fields of a packet." }),
	 .run = components);
