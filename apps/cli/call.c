// SPDX-License-Identifier: BSD-3-Clause
// Checks a command line against its verb's declaration, and answers the verb's questions about it.
#include <getopt.h>
#include <inttypes.h>
#include <string.h>

#include <gale/value.h>

#include "apps/cli/internal.h"
#include "dataplane/base/memory.h"

// What getopt_long returns for the first long option: above every letter.
enum { FIRST_CODE = 256 };

struct cli_given {
	const cli_option *option;
	const char **values;
	size_t count;
};

const cli_option *cli_option_at(const cli_verb *verb, size_t index)
{
	for (const cli_option *const *group = verb->options; group && *group; group++)
		for (const cli_option *option = *group; option->name; option++)
			if (index-- == 0)
				return option;
	return NULL;
}

int cli_fail(const cli_call *call, const char *format, ...)
{
	GALE_AUTO_FREE char *message = FORMAT_ARGUMENTS(format);
	fprintf(stderr, "gale %s: %s\n", call->verb->name, message);
	return CLI_FAILED;
}

int cli_usage_error(const cli_call *call, const char *format, ...)
{
	GALE_AUTO_FREE char *message = FORMAT_ARGUMENTS(format);
	cli_fail(call, "%s\nTry 'gale %s --help'.", message, call->verb->name);
	return CLI_USAGE;
}

gale_list cli_values(const cli_call *call, const char *option)
{
	for (size_t i = 0; i < call->option_count; i++) {
		const struct cli_given *given = &call->given[i];
		if (strcmp(given->option->name, option) == 0)
			return (gale_list){ .items = given->values, .count = given->count };
	}
	return (gale_list){ 0 };
}

bool cli_flag(const cli_call *call, const char *option)
{
	return cli_values(call, option).count > 0;
}

const char *cli_value(const cli_call *call, const char *option)
{
	gale_list values = cli_values(call, option);
	return values.count > 0 ? values.items[0] : NULL;
}

bool cli_integer(const cli_call *call, const char *option, int64_t min, int64_t max, int64_t *value)
{
	const char *text = cli_value(call, option);
	if (text == NULL)
		return true;
	if (gale_parse_value(GALE_I64, text, strlen(text), value) && *value >= min && *value <= max)
		return true;
	cli_usage_error(
		call, "--%s: expected a whole number from %" PRId64 " to %" PRId64 ", found \"%s\"",
		option, min, max, text);
	return false;
}

bool cli_duration(const cli_call *call, const char *option, int64_t *ns)
{
	const char *text = cli_value(call, option);
	if (text == NULL || gale_parse_duration(text, ns))
		return true;
	cli_usage_error(call, "--%s: expected a duration such as 500ms or 10s, found \"%s\"",
			option, text);
	return false;
}

static int check_choice(const cli_call *call, const cli_option *option, const char *value)
{
	gale_speller speller = { .typed = value };
	for (const char *const *choice = option->choices; *choice; choice++) {
		if (strcmp(*choice, value) == 0)
			return CLI_OK;
		gale_speller_offer(&speller, *choice);
	}
	GALE_AUTO_FREE char *choices = cli_join(option->choices, ", ");
	cli_usage_error(call, "--%s: expected one of %s, found \"%s\"%s", option->name, choices,
			value, speller.hint);
	return CLI_USAGE;
}

static bool takes_value(const cli_option *option)
{
	return option->value != NULL || option->choices != NULL;
}

static int accept_option(const cli_call *call, struct cli_given *given, const char *value)
{
	const cli_option *option = given->option;
	if (given->count > 0 && !option->repeats && takes_value(option))
		return cli_usage_error(call, "--%s was given twice", option->name);
	GALE_APPEND(given->values, given->count, value ? value : "true");
	return option->choices && value ? check_choice(call, option, value) : CLI_OK;
}

static int refuse_option(const cli_call *call, const char *word)
{
	GALE_AUTO_FREE char *name = gale_sprintf("%.*s", (int)strcspn(word, "="), word);
	if (strcmp(name, "--collect") == 0 || strcmp(name, "--exports") == 0)
		return cli_usage_error(
			call,
			"%s is not for this command: routers' flow exports hold totals and no "
			"packets; read them with `gale flows`, `summary`, `watch` or `run`",
			name);
	gale_speller speller = { .typed = name + strspn(name, "-") };
	for (size_t i = 0; i < call->option_count; i++)
		gale_speller_offer(&speller, call->given[i].option->name);
	cli_usage_error(call, "unknown option %s%s", name, speller.hint);
	return CLI_USAGE;
}

static struct cli_given *find_code(const cli_call *call, int code)
{
	for (size_t i = 0; code != 0 && i < call->option_count; i++)
		if (code == FIRST_CODE + (int)i || code == call->given[i].option->letter)
			return &call->given[i];
	return NULL;
}

static int read_options(cli_call *call, int argc, char **argv, const char *letters,
			const struct option *names, const char **arguments)
{
	opterr = 0;
	for (int status = CLI_OK; status == CLI_OK;) {
		const char *word = argv[optind];
		int code = getopt_long(argc, argv, letters, names, NULL);
		struct cli_given *given = find_code(call, code);
		const struct cli_given *misused = find_code(call, optopt);
		if (code == -1) {
			while (optind < argc)
				arguments[call->arguments.count++] = argv[optind++];
			return CLI_OK;
		}
		if (code == 1)
			arguments[call->arguments.count++] = optarg;
		else if (given != NULL)
			status = accept_option(call, given, optarg);
		else if (misused != NULL)
			status = cli_usage_error(call, "--%s %s value", misused->option->name,
						 code == ':' ? "needs a" : "takes no");
		else
			status = refuse_option(call, word);
	}
	return CLI_USAGE;
}

static int parse(cli_call *call, int argc, char **argv, const char **arguments)
{
	GALE_AUTO_FREE struct option *names = gale_alloc(call->option_count + 1, sizeof(*names));
	GALE_AUTO_FREE char *letters = gale_alloc(2 * call->option_count + 3, 1);
	char *end = stpcpy(letters, "-:"); // arguments come in order, and errors are ours to print
	for (size_t i = 0; i < call->option_count; i++) {
		const cli_option *option = cli_option_at(call->verb, i);
		call->given[i].option = option;
		names[i] = (struct option){ option->name, takes_value(option), NULL,
					    FIRST_CODE + (int)i };
		if (option->letter != '\0')
			end += sprintf(end, "%c%s", option->letter, takes_value(option) ? ":" : "");
	}
	return read_options(call, argc, argv, letters, names, arguments);
}

static int check_complete(const cli_call *call)
{
	const cli_verb *verb = call->verb;
	if (call->arguments.count < verb->min_arguments)
		return cli_usage_error(call, "expected %s", verb->arguments);
	if (call->arguments.count > verb->max_arguments)
		return cli_usage_error(call, "unexpected argument \"%s\"",
				       call->arguments.items[verb->max_arguments]);
	for (size_t i = 0; i < call->option_count; i++)
		if (call->given[i].option->required && call->given[i].count == 0)
			return cli_usage_error(call, "--%s is required",
					       call->given[i].option->name);
	return CLI_OK;
}

static bool asks_for_help(char **argv)
{
	for (; *argv != NULL && strcmp(*argv, "--") != 0; argv++)
		if (strcmp(*argv, "--help") == 0 || strcmp(*argv, "-h") == 0)
			return true;
	return false;
}

// Only an argument right after the verb can be the subject, so that --help needs no valid options.
static int answer_help(const cli_verb *verb, char **argv)
{
	const char *subject = argv[2];
	const cli_call call = { verb, argv, { &subject, .count = subject[0] != '-' } };
	if (verb->help)
		return verb->help(&call);
	cli_print_help(verb);
	return CLI_OK;
}

int cli_dispatch(const cli_verb *verb, int argc, char **argv)
{
	if (asks_for_help(argv + 1))
		return answer_help(verb, argv);
	GALE_AUTO_FREE const char **arguments = gale_alloc((size_t)argc, sizeof(*arguments));
	cli_call call = { .verb = verb, .argv = argv, .arguments.items = arguments };
	while (cli_option_at(verb, call.option_count) != NULL)
		call.option_count++;
	call.given = gale_alloc(call.option_count + 1, sizeof(*call.given));

	int status = parse(&call, argc - 1, argv + 1, arguments);
	if (status == CLI_OK)
		status = check_complete(&call);
	if (status == CLI_OK)
		status = verb->run(&call);

	for (size_t i = 0; i < call.option_count; i++)
		free(call.given[i].values);
	free(call.given);
	return status;
}
