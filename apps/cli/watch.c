// SPDX-License-Identifier: BSD-3-Clause
// `gale watch`: a live view of traffic. Its topology counts each flow in each second, and the view
// does all further grouping, so that a key changes nothing in the running topology.
#include <sys/stat.h>
#include <unistd.h>

#include <gale/gale.h>

#include "apps/cli/flows.h"
#include "apps/cli/watch_run.h"

enum { DEFAULT_PRINTED_ROWS = 20 };

static int choice_of(const cli_call *call, const char *option, const char *const *names,
		     int fallback)
{
	for (int i = 0; cli_flag(call, option) && names[i]; i++)
		if (strcmp(names[i], cli_value(call, option)) == 0)
			return i;
	return fallback;
}

// A pipe comes at a pace of its own.
static bool reads_pipe(const cli_call *call)
{
	struct stat status;
	for (size_t i = 0; i < call->arguments.count; i++) {
		const char *path = call->arguments.items[i];
		if ((strcmp(path, "-") ? stat(path, &status) : fstat(STDIN_FILENO, &status)) == 0 &&
		    !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode))
			return true;
	}
	return false;
}

// Standard input may carry the capture, so the keys then come from the terminal itself.
static FILE *open_keyboard(const cli_call *call)
{
	if (!isatty(STDOUT_FILENO) || cli_flag(call, "text") || cli_flag(call, "print-topology"))
		return NULL;
	return isatty(STDIN_FILENO) ? stdin : fopen("/dev/tty", "re");
}

static bool check_usage(const cli_call *call)
{
	const int paces =
		cli_flag(call, "speed") + cli_flag(call, "rate") + cli_flag(call, "top-speed");
	if (paces > 1)
		return !cli_usage_error(call, "give only one of --speed, --rate and --top-speed");
	if (paces && cli_input_is_live(call))
		return !cli_usage_error(call, "--speed, --rate and --top-speed are for captures");
	if (cli_flag(call, "speed") && cli_flag(call, "exports"))
		return !cli_usage_error(call, "exports are read at once, so they take no --speed");
	return !cli_flag(call, "state") ||
	       !cli_usage_error(call,
				"the view keeps nothing between runs, so it takes no --state");
}

static bool build(struct flows_chain *chain, struct watch_run *run, const char *speed)
{
	if (speed)
		gale_set(chain->spout, "speed", speed);
	// A view cannot wait a minute for records, so it shows each at its own rate once it is
	// there.
	if (cli_flag(chain->call, "collect")) {
		gale_set(chain->spout, "overdue", "shift");
		if (!cli_flag(chain->call, "lateness"))
			gale_set(chain->spout, "lateness", "2s");
	}
	chain->window = "1s";
	if (!flows_read_keys(chain, "src,dst,proto,sport,dport") ||
	    !flows_add_selection(chain, false))
		return false;
	flows_add_aggregate(chain, "flows");
	flows_add_result(chain, "packets", "sum(packets)");
	flows_add_result(chain, "bytes", "sum(bytes)");
	if (cli_flag(chain->call, "print-topology")) {
		flows_add_branch(chain, "view", "print");
		return true;
	}
	gale_node *view = gale_add(chain->topology, "view", watch_sink_type);
	gale_subscribe(view, &chain->ends[0]);
	gale_set_argument(view, run->traffic);
	return true;
}

static char *name_input(const cli_call *call)
{
	GALE_AUTO_FREE load_argument *input = cli_input(call, 0);
	gale_buffer name = { 0 };
	for (const load_argument *at = input; at->name; at++)
		if (strcmp(at->name, "loop") != 0)
			gale_buffer_printf(&name, "%s%s", name.size ? ", " : "", at->value);
	if (cli_flag(call, "where"))
		gale_buffer_printf(&name, ", %s", cli_value(call, "where"));
	return gale_buffer_string(&name);
}

static int watch(const cli_call *call)
{
	int64_t rows = DEFAULT_PRINTED_ROWS;
	if (!check_usage(call) || !cli_integer(call, "top", 1, UINT32_MAX, &rows))
		return CLI_USAGE;
	FILE *keyboard = open_keyboard(call);
	const bool live = cli_input_is_live(call), streams = live || reads_pipe(call);
	const bool plays = keyboard && !streams && !cli_flag(call, "exports") &&
			   !cli_flag(call, "rate") && !cli_flag(call, "top-speed");
	const char *speed = cli_value(call, "speed") ?: plays ? "1" : NULL;
	const bool takes_time = streams || speed || cli_flag(call, "rate");

	GALE_AUTO_FREE char *name = name_input(call);
	struct watch_run run = {
		.traffic = watch_traffic_new(live),
		.view = {
			.input = { name, streams ? "live" : "playing" },
			.query = {
				.grouping = choice_of(call, "by", watch_grouping_names, BY_CONVERSATION),
				.order = choice_of(call, "sort", watch_order_names, takes_time ? SORT_10S : SORT_TOTAL),
				.unit = cli_flag(call, "packets") ? WATCH_PACKETS : WATCH_BYTES,
			},
			.unicode = screen_has_unicode(),
			.names = cli_flag(call, "resolve"),
		},
		.keyboard = keyboard,
		.printed_rows = (size_t)rows,
		.prints_often = takes_time,
	};
	struct flows_chain chain;
	const bool built = flows_begin(&chain, call) && build(&chain, &run, speed);
	const int status = built && !cli_flag(call, "print-topology")
				   ? watch_run(&run, flows_take_topology(&chain))
				   : flows_finish(&chain, built, NULL);
	watch_traffic_free(run.traffic);
	if (keyboard && keyboard != stdin)
		fclose(keyboard);
	return status;
}

static const cli_option options[] = {
	{ "by", NULL, "what to group by at first; conversation unless given",
	  .choices = watch_grouping_names },
	{ "sort", NULL, "the column to rank by at first", .choices = watch_order_names },
	{ "packets", NULL, "rank by packets rather than by bits" },
	{ "resolve", NULL, "show host names, which asks DNS about each address on the screen" },
	{ "where", "EXPRESSION", "count only what this holds for, such as 'vlan == 10'" },
	{ "speed", "FACTOR", "play captures this many times as fast as they were taken" },
	{ "top-speed", NULL, "read captures at once, as happens without a terminal" },
	{ "text", NULL, "print the view every 2s and at the end, as happens without a terminal" },
	{ "top", "N", "how many rows a printed view has; 20 unless given" },
	{ "print-topology", NULL,
	  "print the topology, with `print` in place of the view, and stop" },
	{ 0 },
};

CLI_VERB(watch, .section = CLI_RUN, .summary = "see live who is using the network",
	 .arguments = CLI_FLOW_INPUT_USAGE, .max_arguments = CLI_ANY,
	 .description =
		 "Shows the bits and packets a second of each conversation, over the last 2, "
		 "10 and 40 seconds. Keys regroup, sort and filter the view and open its rows, "
		 "without losing the counts; ? lists them. A capture is played at its own "
		 "pace, and the view stays when it ends.",
	 .options = CLI_OPTIONS(cli_input_options, options, cli_collect_options,
				flows_input_options, cli_run_options),
	 .examples = CLI_EXAMPLES({ "watch -i eth0", "Who is talking now." },
				  { "watch -i eth0 --by dst --packets", "Who is being flooded." },
				  { "watch monday.pcap --speed 60", "An hour in a minute." },
				  { "watch monday.pcap --top-speed", "Explore a whole capture." }),
	 .run = watch);
