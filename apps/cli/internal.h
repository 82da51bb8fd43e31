// SPDX-License-Identifier: BSD-3-Clause
// What the parts of the command's core share, and verbs do not need.
#pragma once

#include <stdio.h>

#include "apps/cli/cli.h"

// Returns the verbs in order of name, hidden ones included, and NULL past the last.
const cli_verb *cli_verb_at(size_t index);

// Returns a verb's options in order, across its arrays, and NULL past the last.
const cli_option *cli_option_at(const cli_verb *verb, size_t index);

// Parses what follows the verb, which is argv[1], and runs it.
int cli_dispatch(const cli_verb *verb, int argc, char **argv);

extern const char *const cli_section_titles[CLI_SECTIONS];
char *cli_join(const char *const *words, const char *separator); // to be freed
char *cli_option_synopsis(const cli_option *option); // "-i, --interface PORT", to be freed
char *cli_verb_synopsis(const cli_verb *verb); // to be freed

// Prints text from column `at`, continuing at column `indent`, and ends the line.
void cli_wrap(FILE *to, const char *text, int at, int indent);
void cli_print_overview(FILE *to);
void cli_print_option(const cli_option *option);
void cli_print_help(const cli_verb *verb);

const char *cli_data_folder(void); // holds topologies/ and template/
const char *cli_include_folder(void);
const char *cli_cluster_program(void);
