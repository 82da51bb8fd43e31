// SPDX-License-Identifier: BSD-3-Clause
// gale doctor --send PORT --receive PORT: runs a load test, and prints a report for a bug tracker.
#include "apps/cli/doctor_load.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/utsname.h>

#include <hwloc.h>
#include <jansson.h>
#include <rte_version.h>

#include <gale/value.h>

#include "control/doctor/doctor.h"
#include "control/doctor/load.h"
#include "control/observe/observer.h"
#include "control/run/run.h"
#include "dataplane/port/host.h"

enum { PREAMBLE_AND_GAP = 20 };

const cli_option doctor_load_options[] = {
	{ "send", "PORT", "instead run a load test, which sends on this port" },
	{ "receive", "PORT", "the port at the other end of the cable" },
	{ "size", "BYTES", "of the test's frames, with their FCS (default: 64)" },
	{ "trial", "DURATION", "how long each rate is tried (default: 1s)" },
	{ "force", NULL, "run the test even if the host has an address on a port" },
	{ "eal", "ARGUMENTS", "further arguments for DPDK's EAL" },
	{ 0 },
};

struct load_run {
	struct load_settings settings;
	struct load_test *test;
	gale_worker *worker;
	struct load_result result;
};

static void show_progress(const struct load_trial *trial)
{
	fprintf(stderr, "gale: at %s, %" PRIu64 " of %" PRIu64 " frames lost\n",
		gale_human(trial->rate, "p/s").text, load_lost(trial), trial->sent);
}

static void *search(void *argument)
{
	struct load_run *run = argument;
	load_test_search(run->test, run->worker, &run->result, show_progress);
	gale_stop(run->worker);
	return NULL;
}

static json_t *describe_cpu(void)
{
	hwloc_topology_t machine;
	hwloc_topology_init(&machine);
	hwloc_obj_t package = hwloc_topology_load(machine) == 0
				      ? hwloc_get_obj_by_type(machine, HWLOC_OBJ_PACKAGE, 0)
				      : NULL;
	const char *model = package ? hwloc_obj_get_info_by_name(package, "CPUModel") : NULL;
	json_t *name = json_string(model ?: "unknown");
	hwloc_topology_destroy(machine);
	return name;
}

// The port's notes, such as its driver, and those of its counters that are not zero.
static json_t *describe_port(const struct snapshot *snapshot, const char *text)
{
	struct port_name name;
	port_name_parse(text, &name);
	GALE_AUTO_FREE char *prefix = gale_sprintf("port.%s.", name.label);
	const size_t size = strlen(prefix);
	json_t *port = json_pack("{ss}", "port", text);
	struct interface interface;
	if (name.kind <= PORT_XDP && interface_by_name(name.label, &interface))
		json_object_set_new(port, "kernel_driver",
				    json_string(interface_driver(&interface).name));
	SNAPSHOT_FOREACH(component, snapshot->components) {
		SNAPSHOT_FOREACH(note, component->notes)
			if (strncmp(note->name, prefix, size) == 0)
				json_object_set_new(port, note->name + size,
						    json_string(note->text));
		SNAPSHOT_FOREACH(counter, component->counters)
			if (strncmp(counter->name, prefix, size) == 0 && counter->value)
				json_object_set_new(port, counter->name + size,
						    json_integer((json_int_t)counter->value));
	}
	return port;
}

static json_t *describe_setup(const struct load_run *run)
{
	struct utsname system;
	uname(&system);
	struct snapshot *snapshot = observer_snapshot(run->worker->observer, false);
	json_t *setup = json_pack(
		"{ss ss ss++ so ss si sf so so}", "gale", GALE_VERSION, "dpdk", rte_version(),
		"linux", system.release, " ", system.machine, "cpu", describe_cpu(), "cores",
		cpus_text(run->settings.cores).text, "frame_bytes", run->settings.size,
		"trial_seconds", (double)run->settings.duration / GALE_SECOND, "send",
		describe_port(snapshot, run->settings.send), "receive",
		describe_port(snapshot, run->settings.receive));
	snapshot_free(snapshot);
	return setup;
}

static json_t *describe_trial(const struct load_trial *trial)
{
	json_t *cores = json_array();
	for (const struct load_latency *core = trial->cores;
	     core < trial->cores + trial->core_count; core++)
		json_array_append_new(cores, json_pack("{si sI sI sI sI}", "cpu", core->cpu,
						       "frames", (json_int_t)core->ns.count,
						       "p50_ns", (json_int_t)core->ns.p50, "p99_ns",
						       (json_int_t)core->ns.p99, "max_ns",
						       (json_int_t)core->ns.max));
	return json_pack("{sI sI sI sI sI so}", "target", (json_int_t)trial->target, "rate",
			 (json_int_t)trial->rate, "sent", (json_int_t)trial->sent, "received",
			 (json_int_t)trial->received, "lost", (json_int_t)load_lost(trial), "cores",
			 cores);
}

static void print_json(json_t *report, const struct load_result *result)
{
	json_t *trials = json_array();
	for (unsigned i = 0; i < result->count; i++)
		json_array_append_new(trials, describe_trial(&result->trials[i]));
	json_object_set_new(report, "trials", trials);
	json_object_set_new(report, "best",
			    result->best ? describe_trial(result->best) : json_null());
	json_object_set_new(report, "finished", json_boolean(result->finished));
	json_dumpf(report, stdout, JSON_COMPACT);
	putchar('\n');
}

static void print_value(json_t *value)
{
	const char *key, *separator = "";
	json_t *member;
	if (json_is_string(value))
		fputs(json_string_value(value), stdout);
	else if (json_is_number(value))
		printf("%.15g", json_number_value(value));
	json_object_foreach(value, key, member) {
		printf("%s%s=", separator, key);
		print_value(member);
		separator = ", ";
	}
}

static void print_latency(const struct load_trial *trial)
{
	for (const struct load_latency *core = trial->cores;
	     core < trial->cores + trial->core_count; core++)
		printf("%12.0f %5d %12" PRIu64 " %10.1f %10.1f %10.1f\n", trial->rate, core->cpu,
		       core->ns.count, core->ns.p50 / 1e3, core->ns.p99 / 1e3, core->ns.max / 1e3);
}

// The fences make a bug tracker keep the columns.
static void print_text(json_t *setup, const struct load_run *run)
{
	const struct load_result *result = &run->result;
	const char *key;
	json_t *value;
	puts("```");
	json_object_foreach(setup, key, value) {
		printf("%-14s ", key);
		print_value(value);
		putchar('\n');
	}
	printf("\n%12s %12s %12s %12s\n", "target p/s", "reached p/s", "sent", "lost");
	for (const struct load_trial *trial = result->trials;
	     trial < result->trials + result->count; trial++) {
		printf(trial->target ? "%12.0f" : "   top speed", trial->target);
		printf(" %12.0f %12" PRIu64 " %12" PRIu64 "\n", trial->rate, trial->sent,
		       load_lost(trial));
	}
	const struct load_trial *best = result->best;
	if (best) {
		printf("\nHighest rate without loss: %.0f packets/s, %s on the wire%s\n",
		       best->rate,
		       gale_human(best->rate * 8 * (run->settings.size + PREAMBLE_AND_GAP), "b/s")
			       .text,
		       !result->finished ? " (the search was interrupted)"
		       : best->target    ? ""
					 : " (all that the sender could make)");
		printf("\nLatency from sending to a bolt, in microseconds\n%12s %5s %12s %10s %10s "
		       "%10s\n",
		       "at p/s", "CPU", "frames", "p50", "p99", "max");
		if (best != result->trials)
			print_latency(result->trials);
		print_latency(best);
	}
	puts("```");
}

static int print_report(const cli_call *call, const struct load_run *run)
{
	const char *format = cli_value(call, "format");
	const struct load_result *result = &run->result;
	json_auto_t *setup = describe_setup(run);
	if (result->count) {
		if (format && strcmp(format, "json") == 0)
			print_json(setup, result);
		else
			print_text(setup, run);
	}
	if (!result->finished)
		return cli_fail(call, "the load test did not finish");
	if (!result->count && json_object_get(json_object_get(setup, "send"), "unsent_too_long"))
		return cli_fail(call,
				"frames of %u bytes exceed the MTU of %s or of its peer; raise "
				"that, or lower --size",
				run->settings.size, run->settings.send);
	if (!result->count)
		return cli_fail(
			call,
			"nothing that was sent on %s arrived on %s; check the cable and the links",
			run->settings.send, run->settings.receive);
	return result->best ? CLI_OK : cli_fail(call, "frames were lost even at the lowest rate");
}

static int run_test(const cli_call *call, struct load_run *run)
{
	gale_topology *topology = gale_topology_new("doctor");
	gale_configure(topology, "cores", cpus_text(run->settings.cores).text);
	gale_configure(topology, "busy_poll", "true");
	if (cli_flag(call, "eal"))
		gale_configure(topology, "eal", cli_value(call, "eal"));
	run->test = load_test_new(topology, run->settings);
	run->worker = run_start(topology);
	const bool running = run->worker && !run->worker->waited;
	pthread_t thread;
	const bool searching = running && pthread_create(&thread, NULL, search, run) == 0;
	if (running && !searching)
		gale_stop(run->worker);
	run_wait(run->worker);
	if (searching)
		pthread_join(thread, NULL);
	int status = running ? print_report(call, run) : CLI_FAILED;
	status = run_finish(topology, run->worker) ?: status;
	load_test_free(run->test);
	return status;
}

// A port with an address is in use, and the load would crowd out the host's own traffic. DPDK's
// ports and AF_XDP make this check themselves when they take an interface.
static bool is_spare(const cli_call *call, const char *option)
{
	struct port_name name;
	if (cli_flag(call, "force") || port_name_parse(cli_value(call, option), &name) ||
	    name.kind > PORT_XDP)
		return true;
	GALE_AUTO_FREE char *dependence = host_dependence(name.label);
	return !dependence || !cli_fail(call,
					"--%s: the test would flood a link that is in use: %s; "
					"--force runs it all the same",
					option, dependence);
}

bool doctor_load_wanted(const cli_call *call)
{
	for (const cli_option *option = doctor_load_options; option->name; option++)
		if (cli_flag(call, option->name))
			return true;
	return false;
}

int doctor_load(const cli_call *call)
{
	struct load_run run = { { cli_value(call, "send"), cli_value(call, "receive"),
				  .duration = GALE_SECOND } };
	int64_t size = LOAD_MIN_SIZE;
	if (!run.settings.send || !run.settings.receive)
		return cli_usage_error(call, "a load test needs both --send and --receive");
	if (!cli_integer(call, "size", LOAD_MIN_SIZE, LOAD_MAX_SIZE, &size) ||
	    !cli_duration(call, "trial", &run.settings.duration))
		return CLI_USAGE;
	if (run.settings.duration < 10 * GALE_MILLISECOND)
		return cli_usage_error(call, "--trial must be at least 10ms");
	if (!is_spare(call, "send") || !is_spare(call, "receive"))
		return CLI_FAILED;
	run.settings.size = size;

	const char *given = cli_value(call, "cores");
	hwloc_bitmap_t cores = given ? cpus_from(given) : load_default_cores();
	run.settings.cores = cores;
	const int status =
		hwloc_bitmap_iszero(cores)
			? cli_usage_error(call,
					  "--cores: \"%s\" is not a list of CPUs, such as 2-5,8",
					  given)
			: run_test(call, &run);
	hwloc_bitmap_free(cores);
	return status;
}
