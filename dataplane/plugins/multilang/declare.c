// SPDX-License-Identifier: BSD-3-Clause
// The options of a multilang component, and the streams that they declare.
#include <stdlib.h>

#include <gale/value.h>

#include "shell.h"

#define OPTION(...) GALE_OPTION(struct shell_options, __VA_ARGS__)

const gale_option shell_option_table[] = {
	OPTION(command, LIST, "the program and its first arguments; no shell reads them"),
	OPTION(script, TEXT, "a file that follows the command; the child runs in its folder",
	       .resource = true),
	OPTION(args, LIST, "arguments after the script"),
	OPTION(resources, LIST, "other files that gale submit must bring along", .resource = true),
	OPTION(output, LIST,
	       "the default stream's fields, as NAME or NAME:KIND; default kind text"),
	OPTION(streams, MAP, "further streams, each with its fields separated by commas"),
	OPTION(conf, MAP, "the child's configuration; a value that is JSON is passed as that",
	       .secret = true),
	OPTION(metrics, LIST, "counters to which the child may add"),
	OPTION(task_ids, CHOICE,
	       "when emits are answered; ahead needs a child that keeps early answers",
	       .choices = GALE_CHOICES("auto", "on_emit", "ahead"), .fallback = "auto"),
	OPTION(timeout, DURATION, "restart a child that neither answers nor computes for this long",
	       .fallback = "30s", .min = 100 * GALE_MILLISECOND, .max = 86400 * GALE_SECOND),
};

// `fields` is NAME or NAME:KIND, any number of times.
static bool declare_fields(gale_node *node, const char *option, unsigned stream, const char *fields)
{
	char *rest = (char *)gale_node_sprintf(node, "%s", fields);
	for (char *kind; (kind = strsep(&rest, ", "));) {
		gale_field field = { .name = strsep(&kind, ":"), .kind = GALE_TEXT };
		if (!field.name[0] && !kind)
			continue;
		if (kind && !gale_kind_named(kind, &field.kind))
			return gale_refuse(
				node, option,
				"\"%s\" is no kind of field; write NAME:KIND, as in count:u64",
				kind);
		if (!gale_declare_field(node, stream, field))
			return false;
	}
	return true;
}

static bool declare_streams(gale_node *node, const struct shell_options *options)
{
	unsigned stream = options->output.count ? gale_declare_stream(node, "default", NULL) : 0;
	for (size_t i = 0; i < options->output.count; i++)
		if (!declare_fields(node, "output", stream, options->output.items[i]))
			return false;
	for (size_t i = 0; i < options->streams.count; i++) {
		stream = gale_declare_stream(node, options->streams.keys[i], NULL);
		if (!declare_fields(node, "streams", stream, options->streams.items[i]))
			return false;
	}
	return true;
}

static char **add_words(char **words, gale_list list)
{
	for (size_t i = 0; i < list.count; i++)
		*words++ = (char *)list.items[i];
	return words;
}

bool shell_declare(gale_node *node, void *declared)
{
	struct shell_options *options = declared;
	if (!options->command.count && !options->script)
		return gale_refuse(node, NULL, "it needs a command, a script or both");
	options->words = gale_node_alloc(node, options->command.count + options->args.count + 2,
					 sizeof *options->words);
	char **word = add_words(options->words, options->command);
	options->name = options->words[0];
	if (options->script) {
		const char *slash = strrchr(options->script, '/');
		options->name = slash ? slash + 1 : options->script;
		if (slash)
			options->folder = gale_node_sprintf(
				node, "%.*s", (int)(slash + 1 - options->script), options->script);
		*word++ = (char *)gale_node_sprintf(node, "./%s", options->name);
	}
	add_words(word, options->args);
	gale_use_all(node);
	return declare_streams(node, options);
}
