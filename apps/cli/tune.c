// SPDX-License-Identifier: BSD-3-Clause
// `gale tune`: chooses between a file and a running topology, prints the before and after table,
// and writes the placement file.
#include "control/tune/tune.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "apps/cli/cli.h"
#include "apps/cli/sheet.h"
#include "apps/cli/tune_live.h"
#include "control/observe/fields.h"
#include "control/placement/plan.h"

#define DEFAULT_TRIAL (400 * GALE_MILLISECOND)

static gale_topology *load(const void *call)
{
	return cli_load(call);
}

static gale_shown show_figure(enum tune_goal goal, double figure)
{
	return goal == GOAL_P999 ? gale_human_duration(figure) : gale_human(figure, "");
}

static void add_samples(struct sheet *sheet, enum tune_goal goal, const char *label,
			const struct tune_samples *side, const struct tune_samples *before)
{
	sheet_cell(sheet, PLAIN, "%s", label);
	sheet_cell(sheet, PLAIN, "%s", show_figure(goal, samples_median(side)).text);
	sheet_cell(sheet, PLAIN, "%s to %s", show_figure(goal, samples_ranked(side, 0)).text,
		   show_figure(goal, samples_ranked(side, COMPARISON_ROUNDS - 1)).text);
	sheet_cell(sheet, PLAIN, "%.2fx", samples_median(side) / samples_median(before));
}

static void add_placements(struct sheet *sheet, const struct tune_result *result)
{
	json_t *names = json_copy(result->before.placement), *cpus;
	const char *name;
	json_object_update(names, result->after.placement);
	sheet_table(sheet, GALE_CHOICES("<COMPONENT", "<CPUS BEFORE", "<AFTER"));
	json_object_foreach(names, name, cpus) {
		sheet_cell(sheet, PLAIN, "%s", name);
		sheet_json_cell(sheet, member(result->before.placement, name));
		sheet_json_cell(sheet, member(result->after.placement, name));
	}
	sheet_end_table(sheet);
	json_decref(names);
}

static void add_conclusion(struct sheet *sheet, bool live, bool improved, const char *path)
{
	if (live)
		sheet_write(sheet, PLAIN, "%s%s",
			    improved ? "The run keeps the new placement."
				     : "Nothing beats the running placement by more than noise, so "
				       "it stays.",
			    path ? " " : "");
	if (path && (live || improved))
		sheet_write(sheet, PLAIN, "Wrote %s; run with --placement %s.", path, path);
	else if (path)
		sheet_write(
			sheet, PLAIN,
			"Nothing beats the default by more than noise, so %s holds the default.",
			path);
	sheet_newline(sheet);
}

static void print_result(enum tune_goal goal, bool live, const struct tune_result *result,
			 const char *path)
{
	struct sheet sheet = { 0 };
	const char *rate = live ? "TUPLES/S AT FULL LOAD" : "TUPLES/S";
	sheet_table(&sheet, GALE_CHOICES("<PLACEMENT", goal == GOAL_P999 ? "p99.9" : rate,
					 "<SPREAD", "RATIO"));
	add_samples(&sheet, goal, "before", &result->before, &result->before);
	if (result->after.placement)
		add_samples(&sheet, goal, result->improved ? "after" : "best other", &result->after,
			    &result->before);
	sheet_end_table(&sheet);
	sheet_newline(&sheet);
	if (result->improved) {
		add_placements(&sheet, result);
		sheet_newline(&sheet);
	}
	add_conclusion(&sheet, live, result->improved, path);
	sheet_print(&sheet, stdout);
	sheet_free(&sheet);
}

// Before the trials, without spoiling a placement that is there or leaving an empty one.
static bool can_write(const char *path)
{
	const int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
	if (fd < 0)
		return errno == EEXIST && access(path, W_OK) == 0;
	close(fd);
	return unlink(path) == 0;
}

// As in `--output day.pcap`, or the topology itself.
static bool holds_something_else(const char *path)
{
	struct stat status;
	if (stat(path, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0)
		return false;
	json_auto_t *content = json_load_file(path, 0, NULL);
	const bool is_placement = json_object_get(content, "placement") != NULL;
	return !is_placement;
}

static bool save(const char *path, json_t *placement)
{
	FILE *file = fopen(path, "we");
	const bool written = file && placement_write(placement, file);
	return file && fclose(file) == 0 && written;
}

// A shipped topology may run under its own name. With --output, that name means its file.
static bool names_a_file(const cli_call *call)
{
	struct stat status;
	const char *path = cli_topology_path(call);
	const bool exists = stat(path, &status) == 0 && !S_ISDIR(status.st_mode);
	const bool looks_like_one = exists || strchr(path, '/') || strstr(path, ".yaml");
	return looks_like_one &&
	       ((exists && cli_value(call, "output")) || !tune_live_is_running(call));
}

// Returns an exit status.
static int check_options(const cli_call *call, bool live)
{
	static const char *const of_files[] = { "cores", "placement", "memory", "busy-poll",
						"set",   "set-file",  "set-env" };
	for (size_t i = 0; live && i < GALE_COUNT(of_files); i++)
		if (cli_flag(call, of_files[i]))
			return cli_usage_error(call,
					       "--%s is for a topology file, and \"%s\" is taken "
					       "for the name of a running topology",
					       of_files[i], call->arguments.items[0]);
	const char *path = cli_value(call, "output");
	if (!path)
		return live ? CLI_OK
			    : cli_usage_error(call, "--output is required for a topology file; no "
						    "topology of that name is running");
	if (holds_something_else(path))
		return cli_usage_error(call, "--output: %s is no placement, and would be lost",
				       path);
	return can_write(path) ? CLI_OK
			       : cli_fail(call, "cannot write %s: %s", path, strerror(errno));
}

static int run(const cli_call *call)
{
	const char *path = cli_value(call, "output"), *goal = cli_value(call, "goal");
	struct tune_request request = {
		.load = load,
		.context = call,
		.goal = goal && strcmp(goal, "p999") == 0 ? GOAL_P999 : GOAL_THROUGHPUT,
		.trial_ns = DEFAULT_TRIAL,
	};
	if (!cli_duration(call, "trial", &request.trial_ns))
		return CLI_USAGE;
	if (request.trial_ns < GALE_MILLISECOND)
		return cli_usage_error(call, "--trial must be at least 1ms");
	const bool live = !names_a_file(call);
	int status = check_options(call, live);
	if (status != CLI_OK)
		return status;

	struct tune_result result;
	if (!(live ? tune_live(call, &request, &result) : tune(&request, &result))) {
		cli_fail(call, "%s", result.error);
		status = result.refused ? CLI_USAGE : CLI_FAILED;
	} else if (path &&
		   !save(path, (result.improved ? &result.after : &result.before)->placement)) {
		status = cli_fail(call, "cannot write %s: %s", path, strerror(errno));
	} else {
		print_result(request.goal, live, &result, path);
	}
	tune_result_free(&result);
	return status;
}

static const cli_option options[] = {
	{ "output", "PLACEMENT", "the placement file to write; required with a topology file",
	  .letter = 'o' },
	{ "goal", NULL, "what to improve; p999 needs paced input (default: throughput)",
	  .choices = GALE_CHOICES("throughput", "p999") },
	{ "trial", "DURATION", "the length of each of up to 40 trials (default: 400ms)" },
	{ "cores", "LIST", "the CPUs to choose from, as the real run will have" },
	{ "placement", "FILE", "compare with this placement, not the topology's own" },
	{ "memory", "SIZE", "the budget for state and buffers" },
	{ "busy-poll", NULL, "never let an idle lcore sleep" },
	{ 0 },
};

CLI_VERB(tune, .section = CLI_WRITE, .summary = "find a better placement by measuring",
	 .arguments = "TOPOLOGY.yaml|NAME", .min_arguments = 1, .max_arguments = 1,
	 .description =
		 "Measures what each task and edge costs, and searches for a better placement. "
		 "Given the NAME of a running topology, it moves tasks while the input flows, "
		 "keeps only what measures better, and moves them back if it is interrupted. Given "
		 "a file, it also searches "
		 "parallelism, and runs the most promising beside the default. Those trials send "
		 "and write nothing, and need their input in files.",
	 .options = CLI_OPTIONS(options, cli_set_options, cli_secret_options),
	 .examples = CLI_EXAMPLES({ "tune talkers.yaml --set input=day.pcap --output talkers.json",
				    "then run it with --placement talkers.json" },
				  { "tune flows", "improve the placement of a running topology" }),
	 .run = run);
