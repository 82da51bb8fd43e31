// SPDX-License-Identifier: BSD-3-Clause
// The `gale` command: keeps the verbs and hands the command line to one of them.
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include <gale/memory.h>

#include "apps/cli/internal.h"
#include "control/run/fatal.h"

// jemalloc reads this. By default each thread keeps 20 free objects of every size up to 32 KB,
// which on many lcores comes to tens of megabytes outside the memory budget.
GALE_API const char *malloc_conf = "tcache_max:8192,tcache_nslots_small_min:4";

static const cli_verb **verbs;
static size_t verb_count;

void cli_register(const cli_verb *verb)
{
	GALE_APPEND(verbs, verb_count, verb);
	for (size_t i = verb_count - 1; i > 0 && strcmp(verbs[i - 1]->name, verb->name) > 0; i--) {
		verbs[i] = verbs[i - 1];
		verbs[i - 1] = verb;
	}
}

const cli_verb *cli_verb_at(size_t index)
{
	return index < verb_count ? verbs[index] : NULL;
}

// Returns NULL after a usage error.
static const cli_verb *find_verb(const char *name)
{
	gale_speller speller = { .typed = name };
	for (size_t i = 0; i < verb_count; i++) {
		if (strcmp(verbs[i]->name, name) == 0)
			return verbs[i];
		if (!verbs[i]->hidden)
			gale_speller_offer(&speller, verbs[i]->name);
	}
	fprintf(stderr, "gale: unknown command \"%s\"%s\nTry 'gale --help'.\n", name, speller.hint);
	return NULL;
}

static int help(const char *name)
{
	if (name == NULL) {
		cli_print_overview(stdout);
		return CLI_OK;
	}
	const cli_verb *verb = find_verb(name);
	if (verb == NULL)
		return CLI_USAGE;
	cli_print_help(verb);
	return CLI_OK;
}

static int run(int argc, char **argv)
{
	if (argc < 2) {
		cli_print_overview(stderr);
		return CLI_USAGE;
	}
	const char *word = argv[1];
	if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0)
		return help(argv[2]);
	if (strcmp(word, "--version") == 0 || strcmp(word, "-V") == 0) {
		printf("gale %s (plugin ABI %d)\n", GALE_VERSION, GALE_ABI);
		return CLI_OK;
	}
	const cli_verb *verb = find_verb(word);
	return verb == NULL ? CLI_USAGE : cli_dispatch(verb, argc, argv);
}

// If a standard stream is closed, a file opened later would get its descriptor. /dev/null fills the
// gap, and is opened in the wrong direction so that using the stream still fails.
static void occupy_closed_streams(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0)
			open("/dev/null", fd == STDIN_FILENO ? O_WRONLY : O_RDONLY);
}

int main(int argc, char **argv)
{
	occupy_closed_streams();
	fatal_signals_catch();
	int status = run(argc, argv);
	if ((fflush(stdout) != 0 || ferror(stdout)) && status == CLI_OK) {
		fprintf(stderr, "gale: cannot write to standard output: %s\n", strerror(errno));
		return CLI_FAILED;
	}
	return status;
}
