// SPDX-License-Identifier: BSD-3-Clause
// `gale tune`: the before and after table, and the placement file.
#include "control/tune/tune.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "apps/cli/cli.h"
#include "apps/cli/sheet.h"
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

static void print_result(enum tune_goal goal, const struct tune_result *result, const char *path)
{
	struct sheet sheet = { 0 };
	const char *const *headings = GALE_CHOICES(
		"<PLACEMENT", goal == GOAL_P999 ? "p99.9" : "TUPLES/S", "<SPREAD", "RATIO");
	sheet_table(&sheet, headings);
	add_samples(&sheet, goal, "before", &result->before, &result->before);
	if (result->after.placement)
		add_samples(&sheet, goal, result->improved ? "after" : "best other", &result->after,
			    &result->before);
	sheet_end_table(&sheet);
	sheet_newline(&sheet);
	if (result->improved) {
		add_placements(&sheet, result);
		sheet_newline(&sheet);
		sheet_write(&sheet, PLAIN, "Wrote %s; run with --placement %s.", path, path);
	} else {
		sheet_write(
			&sheet, PLAIN,
			"Nothing beats the default by more than noise, so %s holds the default.",
			path);
	}
	sheet_newline(&sheet);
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
	if (holds_something_else(path))
		return cli_usage_error(call, "--output: %s is no placement, and would be lost",
				       path);
	if (!can_write(path))
		return cli_fail(call, "cannot write %s: %s", path, strerror(errno));

	struct tune_result result;
	int status = CLI_OK;
	if (!tune(&request, &result)) {
		cli_fail(call, "%s", result.error);
		status = result.refused ? CLI_USAGE : CLI_FAILED;
	} else if (!save(path, (result.improved ? &result.after : &result.before)->placement)) {
		status = cli_fail(call, "cannot write %s: %s", path, strerror(errno));
	} else {
		print_result(request.goal, &result, path);
	}
	tune_result_free(&result);
	return status;
}

static const cli_option options[] = {
	{ "output", "PLACEMENT", "the placement file to write", .letter = 'o', .required = true },
	{ "goal", NULL, "what to improve; p999 needs paced input (default: throughput)",
	  .choices = GALE_CHOICES("throughput", "p999") },
	{ "trial", "DURATION", "the length of each of some 35 trials (default: 400ms)" },
	{ "cores", "LIST", "the CPUs to choose from, as the real run will have" },
	{ "placement", "FILE", "compare with this placement, not the topology's own" },
	{ "memory", "SIZE", "the budget for state" },
	{ "busy-poll", NULL, "never let an idle lcore sleep" },
	{ 0 },
};

CLI_VERB(tune, .section = CLI_WRITE, .summary = "find a better placement by measuring",
	 .arguments = "TOPOLOGY.yaml", .min_arguments = 1, .max_arguments = 1,
	 .description = "Measures what each task and edge costs, searches placements and "
			"parallelism, and runs the most promising beside the default. Trials send "
			"and write nothing, and need their input in files.",
	 .options = CLI_OPTIONS(options, cli_set_options, cli_secret_options),
	 .examples = CLI_EXAMPLES({ "tune talkers.yaml --set input=day.pcap --output talkers.json",
				    "then run it with --placement talkers.json" }),
	 .run = run);
