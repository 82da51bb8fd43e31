// SPDX-License-Identifier: BSD-3-Clause
// `gale --help` and `gale VERB --help`, from the verbs' declarations.
#include <stdlib.h>
#include <string.h>

#include <gale/buffer.h>

#include "apps/cli/internal.h"

enum { WIDTH = 80, HELP_COLUMN = 28 };

const char *const cli_section_titles[CLI_SECTIONS] = {
	[CLI_RUN] = "Run",
	[CLI_WRITE] = "Write a topology",
	[CLI_OPERATE] = "Watch and steer a running topology",
	[CLI_CLUSTER] = "Cluster",
};

char *cli_join(const char *const *words, const char *separator)
{
	gale_buffer text = { 0 };
	for (size_t i = 0; words[i] != NULL; i++)
		gale_buffer_printf(&text, "%s%s", i > 0 ? separator : "", words[i]);
	return gale_buffer_string(&text);
}

char *cli_option_synopsis(const cli_option *option)
{
	gale_buffer text = { 0 };
	if (option->letter)
		gale_buffer_printf(&text, "-%c, ", option->letter);
	gale_buffer_printf(&text, "--%s", option->name);
	for (size_t i = 0; option->choices && option->choices[i]; i++)
		gale_buffer_printf(&text, "%s%s", i > 0 ? "|" : " ", option->choices[i]);
	if (option->value && !option->choices)
		gale_buffer_printf(&text, " %s", option->value);
	return gale_buffer_string(&text);
}

char *cli_verb_synopsis(const cli_verb *verb)
{
	gale_buffer text = { 0 };
	gale_buffer_printf(&text, "gale %s", verb->name);
	if (verb->arguments)
		gale_buffer_printf(&text, " %s", verb->arguments);
	bool optional = false;
	const cli_option *option;
	for (size_t i = 0; (option = cli_option_at(verb, i)); i++) {
		optional |= !option->required;
		if (option->required) {
			GALE_AUTO_FREE char *synopsis = cli_option_synopsis(option);
			gale_buffer_printf(&text, " %s", synopsis);
		}
	}
	if (optional)
		gale_buffer_add_string(&text, " [OPTION]...");
	return gale_buffer_string(&text);
}

void cli_wrap(FILE *to, const char *text, int at, int indent)
{
	for (bool fresh = true; *text != '\0'; text += strspn(text, " ")) {
		int length = (int)strcspn(text, " \n");
		if (length == 0 || at > indent + (fresh ? -1 : WIDTH) ||
		    (!fresh && at + 1 + length > WIDTH)) {
			if (length == 0 || at > 0)
				fputc('\n', to);
			at = 0;
			fresh = true;
		}
		if (length == 0) {
			text++;
			continue;
		}
		at += fprintf(to, "%*s%.*s", fresh ? indent - at : 1, "", length, text);
		text += length;
		fresh = false;
	}
	fputc('\n', to);
}

void cli_print_overview(FILE *to)
{
	fputs("Gale runs stream topologies over packets, text and queues, on DPDK lcores.\n\n"
	      "Usage: gale COMMAND [ARGUMENT]... [OPTION]...\n",
	      to);
	for (cli_section section = 0; section < CLI_SECTIONS; section++) {
		fprintf(to, "\n%s:\n", cli_section_titles[section]);
		const cli_verb *verb;
		for (size_t i = 0; (verb = cli_verb_at(i)); i++)
			if (verb->section == section && !verb->hidden)
				fprintf(to, "  %-12s%s\n", verb->name, verb->summary);
	}
	fputs("\n'gale COMMAND --help' describes one; 'gale --version' prints the version.\n", to);
}

void cli_print_option(const cli_option *option)
{
	GALE_AUTO_FREE char *synopsis = cli_option_synopsis(option);
	cli_wrap(stdout, option->help, printf("  %s%s", synopsis, option->repeats ? "..." : ""),
		 HELP_COLUMN);
}

void cli_print_help(const cli_verb *verb)
{
	char *synopsis = cli_verb_synopsis(verb);
	cli_wrap(stdout, synopsis, printf("Usage:"), (int)strlen("Usage: "));
	free(synopsis);
	putchar('\n');
	cli_wrap(stdout, verb->description ? verb->description : verb->summary, 0, 0);

	const cli_option *option;
	for (size_t i = 0; (option = cli_option_at(verb, i)); i++) {
		if (i == 0)
			puts("\nOptions:");
		cli_print_option(option);
	}
	if (verb->examples)
		puts("\nExamples:");
	for (const cli_example *example = verb->examples; example && example->command; example++) {
		printf("  gale %s\n", example->command);
		if (example->help)
			cli_wrap(stdout, example->help, 0, 6);
	}
}
