// SPDX-License-Identifier: BSD-3-Clause
// gale replay: sends captures on a port, as a `packets` spout and a `transmit` sink.
#include <inttypes.h>
#include <stdio.h>

#include <gale/value.h>

#include "apps/cli/cli.h"
#include "control/observe/observer.h"
#include "control/run/run.h"

#define SPOUT "packets"
#define SINK "transmit"

static void build(const cli_call *call, gale_topology *topology)
{
	static const char *const same[] = { "speed", "rate", "loop" };
	gale_node *spout = gale_add_named(topology, SPOUT, "packets");
	gale_set(spout, "parallelism", "1");
	for (size_t i = 0; i < call->arguments.count; i++)
		gale_set(spout, "input", call->arguments.items[i]);
	for (size_t i = 0; i < GALE_COUNT(same); i++)
		if (cli_value(call, same[i]))
			gale_set(spout, same[i], cli_value(call, same[i]));
	if (!cli_flag(call, "speed") && !cli_flag(call, "rate") && !cli_flag(call, "top-speed"))
		gale_set(spout, "speed", "1");
	gale_node *sink = gale_add_named(topology, SINK, "transmit");
	gale_set(sink, "ports", cli_value(call, "output"));
	GALE_FROM(sink, SPOUT, .stream = "frames");
}

// Returns false if some packets were not sent, which the sink has explained.
static bool summarise(gale_worker *worker)
{
	struct snapshot *snapshot = observer_snapshot(worker->observer, false);
	const struct snapshot_port *port = snapshot->ports.items;
	const uint64_t sent = SNAPSHOT_FIND(port->counters, "sent")->value;
	const uint64_t unsent = SNAPSHOT_FIND(port->counters, "unsent")->value;
	const double bytes = SNAPSHOT_FIND(port->counters, "sent_bytes")->value;
	const gale_task *sink =
		first_local_task(&worker->engine, worker->engine.graph->components[1]);
	const double ns =
		gale_counter_get(&sink->stats->last_at) - gale_counter_get(&sink->stats->first_at);
	fprintf(stderr, "%" PRIu64 " packet%s sent on %s", sent, sent == 1 ? "" : "s", port->name);
	if (sent > 1) {
		const double rate =
			(double)(sent - 1) / ns * GALE_SECOND; // from the first to the last
		fprintf(stderr, ", %s in %s: %s, %s", gale_human(bytes, "B").text,
			gale_human_duration(ns).text, gale_human(rate, "p/s").text,
			gale_human(8 * bytes / (double)sent * rate, "b/s").text);
	}
	if (unsent)
		fprintf(stderr, "; %" PRIu64 " not sent", unsent);
	fputc('\n', stderr);
	snapshot_free(snapshot);
	return !unsent;
}

static int replay(const cli_call *call)
{
	int64_t number;
	if (cli_flag(call, "speed") + cli_flag(call, "rate") + cli_flag(call, "top-speed") > 1)
		return cli_usage_error(call, "give only one of --speed, --rate and --top-speed");
	if (!cli_integer(call, "loop", 1, UINT32_MAX, &number) ||
	    !cli_integer(call, "rate", 1, INT64_MAX, &number))
		return CLI_USAGE;
	gale_topology *topology = gale_topology_new(cli_value(call, "name") ?: "replay");
	cli_configure(call, topology);
	build(call, topology);
	gale_worker *worker = run_start(topology);
	const bool running = worker && !worker->waited;
	run_wait(worker);
	const bool all_sent = !running || summarise(worker);
	return run_finish(topology, worker) ?: all_sent ? CLI_OK : CLI_FAILED;
}

static const cli_option options[] = {
	{ "output", "PORT", "the interface, PCI address or DPDK device to send on", .letter = 'o',
	  .required = true },
	{ "speed", "FACTOR", "play this many times as fast as it was captured (default: 1)" },
	{ "rate", "PACKETS_PER_SECOND", "send at this even pace instead" },
	{ "top-speed", NULL, "send as fast as the port takes them" },
	{ "loop", "N", "load the captures into memory and play them N times" },
	{ 0 },
};

CLI_VERB(replay, .section = CLI_RUN, .summary = "send captures on a port",
	 .arguments = "CAPTURE...", .min_arguments = 1, .max_arguments = CLI_ANY,
	 .description =
		 "Sends every frame of the captures unchanged and in order, by default at the pace "
		 "at which they were captured. Several captures are merged by time. It waits for a "
		 "port that is busy or whose link is down. Frames that cannot be sent, such as "
		 "those cut by a snap length, are counted by cause, and make the exit status 1.",
	 .options = CLI_OPTIONS(options, cli_run_options),
	 .examples = CLI_EXAMPLES(
		 { "replay monday.pcap -o eth1", "As it happened." },
		 { "replay monday.pcap -o eth1 --speed 60", "An hour in a minute." },
		 { "replay imix.pcap -o 3b:00.0 --rate 5000000 --loop 1000", "A steady load." }),
	 .run = replay);
