// SPDX-License-Identifier: BSD-3-Clause
// Turns --lookup and --lookup-option into lookup bolts.
#include "apps/cli/flows_lookup.h"

#include <stdio.h>
#include <unistd.h>

#include <gale/gale.h>

#define LOOKUP_NAME "lookup_"

// Sets OPTION=VALUE or OPTION.KEY=VALUE. The keys of `types` and `defaults` are given without the
// field's prefix, as those of `add` are.
static void set_option(gale_node *lookup, const char *field, const char *setting)
{
	GALE_AUTO_FREE char *copy = gale_strdup(setting);
	char *value = copy, *key = strsep(&value, "=");
	const char *option = strsep(&key, ".");
	if (key != NULL) {
		GALE_AUTO_FREE char *prefixed = gale_sprintf("%s_%s", field, key);
		gale_set_entry(lookup, option, strcmp(option, "add") == 0 ? key : prefixed, value);
		return;
	}
	while (value != NULL)
		gale_set(lookup, option, strsep(&value, strcmp(option, "columns") == 0 ? "," : ""));
}

// Returns what follows "FIELD." in a --lookup-option for the field of this --lookup, or NULL.
static const char *setting_for(const char *lookup, const char *given)
{
	const size_t size = strcspn(lookup, "=");
	const bool fits = strncmp(given, lookup, size) == 0 && given[size] == '.';
	return fits && strchr(given + size, '=') ? given + size + 1 : NULL;
}

static bool check_arguments(const cli_call *call, gale_list lookups, gale_list settings)
{
	for (size_t i = 0; i < lookups.count; i++) {
		const char *given = lookups.items[i], *equals = strchr(given, '=');
		if (equals == NULL || equals == given || equals[1] == '\0')
			return !cli_usage_error(
				call,
				"--lookup: expected FIELD=FILE, such as src=asn.mmdb, found \"%s\"",
				given);
	}
	for (size_t i = 0; i < settings.count; i++) {
		bool used = false;
		for (size_t j = 0; j < lookups.count; j++)
			used |= setting_for(lookups.items[j], settings.items[i]) != NULL;
		if (!used)
			return !cli_usage_error(call,
						"--lookup-option: expected FIELD.OPTION=VALUE with "
						"the FIELD of a --lookup, found \"%s\"",
						settings.items[i]);
	}
	return true;
}

// A topology file's tables are found from its own folder, so a printed one gets the whole path.
static void set_file(const cli_call *call, gale_node *lookup, const char *file)
{
	GALE_AUTO_FREE char *folder =
		cli_flag(call, "print-topology") && file[0] != '/' ? getcwd(NULL, 0) : NULL;
	GALE_AUTO_FREE char *path = folder ? gale_sprintf("%s/%s", folder, file) : NULL;
	gale_set(lookup, "file", path ?: file);
}

bool flows_add_lookups(struct flows_chain *chain)
{
	const cli_call *call = chain->call;
	const gale_list lookups = cli_values(call, "lookup"),
			settings = cli_values(call, "lookup-option");
	if (!check_arguments(call, lookups, settings))
		return false;
	for (size_t i = 0; i < lookups.count; i++) {
		GALE_AUTO_FREE char *field = gale_strdup(lookups.items[i]);
		char *file = field;
		strsep(&file, "=");
		GALE_AUTO_FREE char *name = gale_sprintf(LOOKUP_NAME "%zu", i + 1);
		GALE_AUTO_FREE char *prefix = gale_sprintf("%s_", field);
		gale_node *lookup = flows_add_stage(chain, name, "lookup");
		gale_set(lookup, "key", field);
		set_file(call, lookup, file);
		gale_set(lookup, "field_prefix", prefix);
		for (size_t j = 0; j < settings.count; j++) {
			const char *setting = setting_for(lookups.items[i], settings.items[j]);
			if (setting != NULL)
				set_option(lookup, field, setting);
		}
	}
	return true;
}

bool flows_check_lookups(const cli_call *call, gale_topology *topology)
{
	if (!cli_flag(call, "lookup") || gale_check(topology))
		return true;
	const char *error = gale_error(topology);
	cli_fail(call, "%s", error);
	if (strncmp(error, LOOKUP_NAME, strlen(LOOKUP_NAME)) == 0)
		fputs("A table's options are set with --lookup-option FIELD.OPTION=VALUE.\n",
		      stderr);
	return false;
}
