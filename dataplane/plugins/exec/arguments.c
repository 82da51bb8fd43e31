// SPDX-License-Identifier: BSD-3-Clause
// Makes a program's arguments from a row, so that no value can be anything but data to it.
#include <fnmatch.h>

#include <gale/memory.h>

#include "exec.h"

enum { MAX_ARGUMENTS = 256, MAX_EXPRESSIONS = 256 };

// The letters of the options that are followed by a script, if the program is an interpreter.
static const char *script_options(const char *program)
{
	static const struct {
		const char *pattern, *letters;
	} interpreters[] = {
		{ "?(a|ba|da|k|z)sh", "c" },
		{ "python*([0-9.])", "c" },
		{ "perl", "eE" },
		{ "ruby", "e" },
		{ "node", "ep" },
	};
	for (size_t i = 0; i < GALE_COUNT(interpreters); i++)
		if (fnmatch(interpreters[i].pattern, basename(program), FNM_EXTMATCH) == 0)
			return interpreters[i].letters;
	return NULL;
}

// Returns the index of the script in `sh -c SCRIPT`, also after sudo or env, or 0 if there is none.
static size_t find_script(gale_list sources)
{
	const char *letters = NULL;
	bool follows = false;
	for (size_t i = 0; i < sources.count; i++) {
		const char *word = sources.items[i];
		if (follows && word[0] != '-')
			return i;
		follows |= letters && word[0] == '-' && word[1] != '-' && strpbrk(word, letters);
		letters = letters ?: script_options(word);
		// The options after the name of a script's file are that script's own.
		if (letters && word[0] != '-' && strchr(basename(word), '.') &&
		    !script_options(word))
			return 0;
	}
	return 0;
}

bool arguments_declare(gale_node *node, const char *option, gale_list sources)
{
	const size_t script = find_script(sources);
	int total = 0;
	for (size_t i = 0; i < sources.count; i++) {
		const int expressions = gale_template_declare(node, option, sources.items[i]);
		if (expressions < 0)
			return false;
		total += expressions;
		if (i == MAX_ARGUMENTS || total > MAX_EXPRESSIONS)
			return gale_refuse(node, option,
					   "%s may have at most %d arguments and %d expressions",
					   option, MAX_ARGUMENTS, MAX_EXPRESSIONS);
		if (i == 0 && (strpbrk(sources.items[0], "{}") || !sources.items[0][0]))
			return gale_refuse(node, option,
					   "%s is a list that begins with a fixed program, as in "
					   "[logger, \"{dst} is down\"]; no shell splits it",
					   option);
		if (i == script && expressions > 0)
			return gale_refuse(node, option,
					   "a value in a script would be run as code; pass it as "
					   "an argument: [sh, -c, 'echo \"$1\"', sh, \"{dst}\"]");
	}
	return true;
}

bool arguments_prepare(gale_task *task, gale_list sources, struct exec_arguments *arguments)
{
	*arguments = (struct exec_arguments){ sources, gale_alloc(sources.count + 1,
								  sizeof(gale_template *)) };
	for (size_t i = 0; i < sources.count; i++)
		if (!(arguments->templates[i] = gale_template_prepare(task, sources.items[i])))
			return false;
	if (sources.count == 0 || program_exists(sources.items[0]))
		return true;
	return gale_abort(
		task, "there is no program \"%s\" that this user may run%s", sources.items[0],
		strchr(sources.items[0], ' ') ? "; give each argument as an item of a list" : "");
}

void arguments_free(struct exec_arguments *arguments)
{
	for (size_t i = 0; i < arguments->sources.count; i++)
		gale_template_free(arguments->templates[i]);
	free(arguments->templates);
}

const char *arguments_write(const struct exec_arguments *arguments, const void *row,
			    gale_buffer *out)
{
	const uint32_t count = arguments->sources.count;
	bool takes_options = true;
	gale_buffer_add(out, &count, sizeof count);
	for (size_t i = 0; i < count; i++) {
		const char *source = arguments->sources.items[i];
		const size_t start = out->size;
		if (!gale_template_text(arguments->templates[i], row, NULL, out))
			return "its text does not fit in memory";
		gale_buffer_add_char(out, '\0');
		const char *argument = out->data + start;
		if (start + strlen(argument) + 1 < out->size)
			return "a value has a NUL byte, which no argument can hold";
		// A source of "-{x}" or "--{x}" leaves the option's name to the value on purpose.
		if (takes_options && argument[0] == '-' && source[0] != '-')
			return "a value begins with -, and would be taken for an option; if the "
			       "program knows the argument --, put that before it";
		takes_options &= strcmp(source, "--") != 0;
	}
	return NULL;
}

char **arguments_read(const char **at)
{
	uint32_t count;
	memcpy(&count, *at, sizeof count);
	*at += sizeof count;
	char **command = gale_alloc(count + 1, sizeof *command);
	for (uint32_t i = 0; i < count; i++, *at += strlen(*at) + 1)
		command[i] = (char *)*at;
	return command;
}
