// SPDX-License-Identifier: BSD-3-Clause
// `gale list`: the running topologies and, in a cluster, its machines.
#include "apps/cli/operate.h"
#include "apps/cli/sheet.h"
#include "control/observe/fields.h"

static void add_cell(struct sheet *sheet, const json_t *item, const char *key)
{
	const json_t *value = member(item, key);
	if (value && strcmp(key, "uptime") == 0)
		sheet_cell(sheet, PLAIN, "%s", show_uptime(json_number_value(value)).text);
	else if (value && strcmp(key, "rate") == 0)
		sheet_cell(sheet, PLAIN, "%s", gale_human(json_number_value(value), "").text);
	else
		sheet_json_cell(sheet, value);
}

static void add_table(struct sheet *sheet, const json_t *items, const char *const *headings,
		      const char *const *keys)
{
	if (json_array_size(items) == 0)
		return;
	if (sheet->text.size)
		sheet_newline(sheet);
	sheet_table(sheet, headings);
	for (size_t i = 0; i < json_array_size(items); i++)
		for (const char *const *key = keys; *key; key++)
			add_cell(sheet, json_array_get(items, i), *key);
	sheet_end_table(sheet);
}

static void show_tables(const json_t *reply)
{
	const json_t *topologies = member(reply, "topologies"), *stale;
	size_t i;
	json_array_foreach(member(reply, "stale"), i, stale)
		fprintf(stderr, "gale list: removed the stale socket of \"%s\", which had died\n",
			json_string_value(stale));
	if (json_array_size(topologies) == 0)
		fprintf(stderr, "gale list: no topology is running\n");

	struct sheet sheet = { 0 };
	if (member(reply, "machines"))
		add_table(&sheet, topologies, GALE_CHOICES("<NAME", "<STATE", "UPTIME", "WORKERS"),
			  GALE_CHOICES("name", "state", "uptime", "workers"));
	else
		add_table(&sheet, topologies,
			  GALE_CHOICES("<NAME", "<STATE", "UPTIME", "PID", "TUPLES/S", "<CPUS"),
			  GALE_CHOICES("name", "state", "uptime", "pid", "rate", "cpus"));
	add_table(&sheet, member(reply, "machines"),
		  GALE_CHOICES("<MACHINE", "<ADDRESS", "CORES", "FREE", "WORKERS", "<PORTS",
			       "<LABELS"),
		  GALE_CHOICES("name", "address", "cores", "free", "workers", "ports", "labels"));
	add_table(&sheet, member(reply, "nimbus"), GALE_CHOICES("<NIMBUS", "<LEADER"),
		  GALE_CHOICES("address", "leader"));
	sheet_print(&sheet, stdout);
	sheet_free(&sheet);
}

static int run(const cli_call *call)
{
	return operate(call, json_pack("{sb}", "all", cli_flag(call, "all")),
		       cli_flag(call, "json") ? operate_print : show_tables);
}

static const cli_option options[] = {
	{ "json", NULL, "print one JSON object instead of tables" },
	{ "all", NULL, "on a cluster, also those that have ended" },
	{ 0 },
};

CLI_VERB(list, .section = CLI_OPERATE, .summary = "show the running topologies",
	 .description = "Those that you run on this machine or, with --zookeeper and --key, those "
			"of a cluster, and its machines.",
	 .options = CLI_OPTIONS(options, operate_options), .run = run);
