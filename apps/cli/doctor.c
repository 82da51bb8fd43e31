// SPDX-License-Identifier: BSD-3-Clause
// gale doctor: what keeps this machine from line rate, and the commands that fix it.
#include <stdio.h>
#include <string.h>

#include <jansson.h>

#include "apps/cli/doctor_load.h"
#include "control/doctor/doctor.h"

static void print_text(const struct doctor_report *report)
{
	size_t faults = 0;
	for (size_t i = 0; i < report->count; i++) {
		const struct doctor_finding *finding = &report->findings[i];
		if (i == 0 || finding->topic != finding[-1].topic)
			printf("%s\n", finding->topic);
		printf("  %-5s %s\n", finding->fault ? "fix" : "ok", finding->text);
		if (finding->command)
			printf("        $ %s\n", finding->command);
		faults += finding->fault;
	}
	printf("\nCores %s: %zu to fix for line rate. Captures and kernel interfaces work as it "
	       "is.\n",
	       cpus_text(report->cores).text, faults);
}

static void print_json(const struct doctor_report *report)
{
	for (size_t i = 0; i < report->count; i++) {
		const struct doctor_finding *finding = &report->findings[i];
		json_auto_t *object =
			json_pack("{ss sb ss ss?}", "topic", finding->topic, "ok", !finding->fault,
				  "text", finding->text, "command", finding->command);
		if (json_dumpf(object, stdout, JSON_COMPACT) == 0)
			putchar('\n');
	}
}

static int doctor(const cli_call *call)
{
	if (doctor_load_wanted(call))
		return doctor_load(call);
	const char *cores = cli_value(call, "cores"), *format = cli_value(call, "format");
	struct doctor_report report;
	int status = CLI_OK;
	if (!doctor_check(&report, cores))
		status = cli_usage_error(call,
					 "--cores: \"%s\" is not a list of online CPUs, "
					 "such as 2-5,8",
					 cores);
	else if (format && strcmp(format, "json") == 0)
		print_json(&report);
	else
		print_text(&report);
	doctor_report_free(&report);
	return status;
}

static const cli_option options[] = {
	{ "cores", "LIST", "the CPUs meant for Gale (default: the isolated ones, or else all)" },
	{ "format", .help = "text, or a JSON object for each finding",
	  .choices = GALE_CHOICES("text", "json") },
	{ 0 },
};

CLI_VERB(doctor, .section = CLI_OPERATE, .summary = "check this machine for packet work",
	 .description =
		 "Reports the NICs, hugepages, IOMMU, CPU isolation, SMT siblings, governor "
		 "and interrupts, each fault with the command that fixes it. It changes nothing. "
		 "With --send and --receive it instead floods the cable between two spare ports, "
		 "and reports the highest rate without loss and each core's latency.",
	 .options = CLI_OPTIONS(options, doctor_load_options),
	 .examples = CLI_EXAMPLES({ "doctor --cores 2-5", "are these four cores fit for a NIC?" },
				  { "doctor --send 3b:00.0 --receive 3b:00.1",
				    "what does this NIC carry without loss?" }),
	 .run = doctor);
