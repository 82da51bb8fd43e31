// SPDX-License-Identifier: BSD-3-Clause
// gale manual and gale completion: the verbs' declarations as a manual page, and for bash.
#include <stdlib.h>

#include "apps/cli/internal.h"

static void roff_line(const char *request, const char *text)
{
	printf("%s\\&", request);
	for (; *text != '\0'; text++) {
		const char *escape = *text == '-'    ? "\\-"
				     : *text == '\\' ? "\\e"
				     : *text == '\n' ? "\n.br\n\\&"
						     : NULL;
		if (escape != NULL)
			fputs(escape, stdout);
		else
			putchar(*text);
	}
	putchar('\n');
}

static void roff_verb(const cli_verb *verb)
{
	char *synopsis = cli_verb_synopsis(verb);
	roff_line(".SS ", synopsis);
	free(synopsis);
	roff_line("", verb->description ? verb->description : verb->summary);
	const cli_option *option;
	for (size_t i = 0; (option = cli_option_at(verb, i)); i++) {
		synopsis = cli_option_synopsis(option);
		roff_line(".TP\n.B ", synopsis);
		roff_line("", option->help);
		free(synopsis);
	}
	for (const cli_example *example = verb->examples; example && example->command; example++) {
		roff_line(".TP\n$ gale ", example->command);
		roff_line("", example->help ? example->help : "");
	}
}

static int manual(const cli_call *call)
{
	(void)call;
	puts(".TH GALE 1 \"\" \"Gale " GALE_VERSION "\"\n"
	     ".SH NAME\ngale \\- stream topologies over packets, text and queues, on DPDK lcores\n"
	     ".SH SYNOPSIS\n.B gale\nCOMMAND [ARGUMENT]... [OPTION]...\n.SH COMMANDS");
	const cli_verb *verb;
	for (cli_section section = 0; section < CLI_SECTIONS; section++)
		for (size_t i = 0; (verb = cli_verb_at(i)); i++)
			if (verb->section == section && !verb->hidden)
				roff_verb(verb);
	puts(".SH EXIT STATUS\n0 for success, 1 for a failed run, 2 for bad usage or a bad "
	     "topology.");
	return CLI_OK;
}

static void bash_cases(const cli_verb *verb)
{
	const cli_option *option;
	for (size_t i = 0; (option = cli_option_at(verb, i)); i++) {
		if (option->choices == NULL)
			continue;
		GALE_AUTO_FREE char *choices = cli_join(option->choices, " ");
		printf("\t%s,--%s,*) words='%s' ;;\n", verb->name, option->name, choices);
	}
	printf("\t%s,*,-*) words='--help", verb->name);
	for (size_t i = 0; (option = cli_option_at(verb, i)); i++)
		printf(" --%s", option->name);
	puts("' ;;");
}

static int completion(const cli_call *call)
{
	(void)call;
	const cli_verb *verb;
	puts("_gale() {\n\tlocal words=\n\tcase ${COMP_WORDS[1]},$3,$2 in");
	for (size_t i = 0; (verb = cli_verb_at(i)); i++)
		if (!verb->hidden)
			bash_cases(verb);
	fputs("\tesac\n\t[ \"$COMP_CWORD\" = 1 ] && words='--help --version", stdout);
	for (size_t i = 0; (verb = cli_verb_at(i)); i++)
		if (!verb->hidden)
			printf(" %s", verb->name);
	puts("'\n\tmapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$2\")\n}\n"
	     "complete -o default -F _gale gale");
	return CLI_OK;
}

CLI_VERB(manual, .summary = "print the manual page, in roff", .hidden = true, .run = manual);
CLI_VERB(completion, .summary = "print the completion script for bash", .hidden = true,
	 .run = completion);
