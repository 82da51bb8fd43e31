// SPDX-License-Identifier: BSD-3-Clause
// A verb of the `gale` command is one file that ends in a CLI_VERB. Parsing, --help, the manual
// page and shell completion all come from that declaration.
#pragma once

#include <gale/memory.h>
#include <gale/option.h>

enum { CLI_OK = 0, CLI_FAILED = 1, CLI_USAGE = 2 };

// Arrays of options end with { 0 }.
typedef struct {
	const char *name; // without the dashes
	const char *value; // its placeholder in the help, such as "FILE"; NULL for a flag
	const char *help;
	const char *const *choices; // GALE_CHOICES(...), in place of a placeholder
	char letter;
	bool repeats; // any other option may be given only once
	bool required;
} cli_option;

typedef struct {
	const char *command; // what follows "gale "
	const char *help;
} cli_example;

// The headings of `gale --help`.
typedef enum { CLI_RUN, CLI_WRITE, CLI_OPERATE, CLI_CLUSTER, CLI_SECTIONS } cli_section;

typedef struct cli_call cli_call;

typedef struct {
	const char *name;
	cli_section section;
	const char *summary; // a few words, with no capital or full stop
	const char *arguments; // as the usage line shows them, such as "NAME TASK CPU"
	size_t min_arguments, max_arguments; // the latter may be CLI_ANY
	const char *description; // sentences; wrapped when printed
	const cli_option *const *options; // CLI_OPTIONS(own_options, cli_run_options)
	const cli_example *examples; // CLI_EXAMPLES({ "list", "..." }, ...)
	bool hidden; // for Gale's own use: left out of the help
	int (*help)(const cli_call *call); // answers --help, if that depends on the arguments
	int (*run)(const cli_call *call); // returns the exit status
} cli_verb;

#define CLI_ANY SIZE_MAX
#define CLI_OPTIONS(...) ((const cli_option *const[]){ __VA_ARGS__, NULL })
#define CLI_EXAMPLES(...) ((const cli_example[]){ __VA_ARGS__, { 0 } })

// CLI_VERB(list, .summary = "...", .run = list);
#define CLI_VERB(name_, ...)                                                                       \
	static const cli_verb name_##_verb;                                                        \
	__attribute__((constructor)) static void register_##name_##_verb(void)                     \
	{                                                                                          \
		cli_register(&name_##_verb);                                                       \
	}                                                                                          \
	static const cli_verb name_##_verb = { .name = #name_, __VA_ARGS__ }

void cli_register(const cli_verb *verb);

// A command line that fits its verb's declaration. The text lasts as long as the process.
struct cli_call {
	const cli_verb *verb;
	char **argv; // the whole command line, from the program's name on
	gale_list arguments;
	struct cli_given *given;
	size_t option_count;
};

// An option that the verb does not declare is never given.
bool cli_flag(const cli_call *call, const char *option);
const char *cli_value(const cli_call *call, const char *option); // NULL if not given
gale_list cli_values(const cli_call *call, const char *option);

// These leave *value alone if the option was not given, and return false after a usage error.
bool cli_integer(const cli_call *call, const char *option, int64_t min, int64_t max,
		 int64_t *value);
bool cli_duration(const cli_call *call, const char *option, int64_t *ns);

// Print "gale VERB: message" and return CLI_USAGE and CLI_FAILED.
int cli_usage_error(const cli_call *call, const char *format, ...) GALE_PRINTF(2, 3);
int cli_fail(const cli_call *call, const char *format, ...) GALE_PRINTF(2, 3);

// --cores, --duration and the rest. cli_configure applies all but --name, which a verb that builds
// its own topology gives to gale_topology_new.
extern const cli_option cli_run_options[];
void cli_configure(const cli_call *call, gale_topology *topology);

// The options that follow --state, in a run and in a submission.
// clang-format off
#define CLI_CHECKPOINT_OPTIONS \
	{ "checkpoint", "DURATION", "how often to take one; 10s unless given" }, \
	{ "forget", "COMPONENT", "start it afresh, whatever the checkpoint has of it", .repeats = true }
// clang-format on

extern const cli_option cli_format_options[]; // --format

// --set. cli_load reads the topology file that is the first argument, with INPUT, --format, --set
// and any of the run options applied. A fault is left in the topology, for gale_check or gale_run
// to report.
extern const cli_option cli_set_options[];
gale_topology *cli_load(const cli_call *call);

// --set-file and --set-env. cli_sets gives NAME=VALUE for these and for --set, and returns NULL or
// why a value could not be fetched.
extern const cli_option cli_secret_options[];
const char *cli_sets(const cli_call *call, gale_list *sets);

// The first argument, or the file of the shipped topology that it names.
const char *cli_topology_path(const cli_call *call);
