// SPDX-License-Identifier: BSD-3-Clause
// Finds and lists the shipped topologies, and prints the help of a topology file.
#include <glob.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include <gale/buffer.h>
#include <gale/topology.h>

#include "apps/cli/input.h"
#include "apps/cli/internal.h"
#include "apps/cli/shipped.h"

enum { SUMMARY_COLUMN = 16 };

static bool is_bare_name(const char *name)
{
	return strpbrk(name, "/.") == NULL && access(name, F_OK) != 0;
}

const char *shipped_path(const char *name)
{
	static char path[PATH_MAX];
	snprintf(path, sizeof(path), "%s/topologies/%s.yaml", cli_data_folder(), name);
	return is_bare_name(name) && access(path, F_OK) == 0 ? path : name;
}

// Returns the names of the shipped topologies, in order. Release them with globfree.
static glob_t find_names(void)
{
	GALE_AUTO_FREE char *pattern = gale_sprintf("%s/topologies/*.yaml", cli_data_folder());
	glob_t found = { 0 };
	glob(pattern, 0, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		char *path = found.gl_pathv[i];
		*strrchr(path, '.') = '\0';
		const char *name = strrchr(path, '/') + 1;
		memmove(path, name, strlen(name) + 1);
	}
	return found;
}

bool shipped_check_name(const cli_call *call)
{
	const char *name = call->arguments.items[0];
	if (!is_bare_name(shipped_path(name)))
		return true;
	gale_speller speller = { .typed = name };
	glob_t names = find_names();
	for (size_t i = 0; i < names.gl_pathc; i++)
		gale_speller_offer(&speller, names.gl_pathv[i]);
	cli_usage_error(call, "%s: No such file or shipped topology%s", name, speller.hint);
	globfree(&names);
	return false;
}

void shipped_list(FILE *to)
{
	glob_t names = find_names();
	fputs("Shipped topologies ('gale run NAME --help' describes one):\n", to);
	for (size_t i = 0; i < names.gl_pathc; i++) {
		const char *name = names.gl_pathv[i];
		GALE_AUTO_FREE char *path =
			gale_sprintf("%s/topologies/%s.yaml", cli_data_folder(), name);
		load_description about;
		gale_topology *owner = topology_describe(path, &about);
		const char *stop = strstr(about.text, ". ");
		GALE_AUTO_FREE char *sentence = gale_sprintf(
			"%.*s", stop ? (int)(stop + 1 - about.text) : INT_MAX, about.text);
		cli_wrap(to, sentence, fprintf(to, "  %s", name), SUMMARY_COLUMN);
		gale_topology_free(owner);
	}
	globfree(&names);
}

static const load_parameter *find_parameter(const load_description *about, const char *name)
{
	for (size_t i = 0; i < about->parameter_count; i++)
		if (strcmp(about->parameters[i].name, name) == 0)
			return &about->parameters[i];
	return NULL;
}

static void print_usage(const char *name, const load_description *about)
{
	const bool files = find_parameter(about, "input"), ports = find_parameter(about, "ports");
	GALE_AUTO_BUFFER gale_buffer usage = { 0 };
	gale_buffer_printf(&usage, "gale run %s %s", name,
			   files && ports && find_parameter(about, "collect") ? CLI_FLOW_INPUT_USAGE
			   : files && ports                                   ? CLI_INPUT_USAGE
			   : files                                            ? "(FILE|-)..."
			   : ports                                            ? "(-i PORT)..."
									      : "");
	for (size_t i = 0; i < about->parameter_count; i++) {
		const load_parameter *parameter = &about->parameters[i];
		if (parameter->required && strcmp(parameter->name, "input") != 0 &&
		    !cli_input_option(parameter->name))
			gale_buffer_printf(&usage, " --set %s=VALUE", parameter->name);
	}
	gale_buffer_add_string(&usage, " [OPTION]...");
	cli_wrap(stdout, gale_buffer_string(&usage), printf("Usage:"), (int)strlen("Usage: "));
}

static void print_parameter(const load_parameter *parameter)
{
	const cli_option *given_by = cli_input_option(parameter->name);
	if (given_by)
		cli_print_option(given_by);
	if (given_by || (strcmp(parameter->name, "input") == 0 && !parameter->help[0]))
		return;
	GALE_AUTO_BUFFER gale_buffer help = { 0 };
	gale_buffer_add_string(&help, parameter->help);
	const char *separator = help.size ? "; " : "";
	if (parameter->required)
		gale_buffer_printf(&help, "%srequired", separator);
	for (size_t i = 0; i < parameter->defaults.count; i++)
		gale_buffer_printf(&help, "%s%s", i ? ", " : separator,
				   parameter->defaults.items[i]);
	if (parameter->defaults.count)
		gale_buffer_add_string(&help, " unless given");
	GALE_AUTO_FREE char *assignment = gale_sprintf("%s=VALUE", parameter->name);
	cli_print_option(&(cli_option){ "set", assignment, gale_buffer_string(&help) });
}

static void print_help(const char *name, const load_description *about)
{
	print_usage(name, about);
	if (about->text[0]) {
		putchar('\n');
		cli_wrap(stdout, about->text, 0, 0);
	}
	puts("\nOptions:");
	for (size_t i = 0; i < about->parameter_count; i++)
		print_parameter(&about->parameters[i]);
	cli_print_option(cli_format_options);
	if (about->examples.count)
		puts("\nExamples:");
	for (size_t i = 0; i < about->examples.count; i++)
		printf("  %s\n", about->examples.items[i]);
	puts("\n'gale run --help' has the options of every run.");
}

int shipped_help(const cli_call *call)
{
	if (call->arguments.count == 0) {
		cli_print_help(call->verb);
		putchar('\n');
		shipped_list(stdout);
		return CLI_OK;
	}
	if (!shipped_check_name(call))
		return CLI_USAGE;
	load_description about;
	gale_topology *owner = topology_describe(cli_topology_path(call), &about);
	const bool failed = gale_error(owner);
	if (failed)
		cli_fail(call, "%s", gale_error(owner));
	else
		print_help(call->arguments.items[0], &about);
	gale_topology_free(owner);
	return failed ? CLI_USAGE : CLI_OK;
}
