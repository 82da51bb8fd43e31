// SPDX-License-Identifier: BSD-3-Clause
// Checks what could take the chosen cores away from Gale, or slow them.
#include <glob.h>
#include <stdlib.h>
#include <string.h>

#include <gale/buffer.h>
#include <gale/memory.h>

#include "control/doctor/doctor.h"
#include "dataplane/base/sysfs.h"

static hwloc_bitmap_t siblings_of(int cpu)
{
	return cpus_from(sysfs_read(SYSFS_CPUS "/cpu%d/topology/thread_siblings_list", cpu).text);
}

static bool listed_in(const char *file, hwloc_const_bitmap_t cpus)
{
	hwloc_bitmap_t listed = cpus_from(sysfs_read(SYSFS_CPUS "/%s", file).text);
	bool included = hwloc_bitmap_isincluded(cpus, listed);
	hwloc_bitmap_free(listed);
	return included;
}

static void check_isolation(struct doctor_report *report, hwloc_const_bitmap_t own)
{
	report->topic = "CPU isolation";
	struct doctor_cpu_list list = cpus_text(own);
	GALE_AUTO_FREE char *arguments =
		gale_sprintf("isolcpus=managed_irq,domain,%s nohz_full=%s rcu_nocbs=%s", list.text,
			     list.text, list.text);
	if (hwloc_bitmap_iszero(own))
		report_ok(report, NULL, "there is only one core, which Gale must share");
	else if (!listed_in("isolated", own))
		report_fault(report, boot_command("cores", arguments),
			     "cores %s are not isolated: other programs can run on them",
			     list.text);
	else if (!listed_in("nohz_full", own))
		report_fault(report, boot_command("cores", arguments),
			     "cores %s are isolated, but the timer tick still interrupts them",
			     list.text);
	else
		report_ok(report, gale_sprintf("taskset --cpu-list %s gale ...", list.text),
			  "cores %s are isolated, with no timer tick", list.text);
}

hwloc_bitmap_t cpus_one_per_core(hwloc_const_bitmap_t cpus)
{
	hwloc_bitmap_t chosen = hwloc_bitmap_dup(cpus);
	for (int cpu = -1; (cpu = hwloc_bitmap_next(chosen, cpu)) >= 0;) {
		hwloc_bitmap_t siblings = siblings_of(cpu);
		hwloc_bitmap_andnot(chosen, chosen, siblings);
		hwloc_bitmap_set(chosen, cpu);
		hwloc_bitmap_free(siblings);
	}
	return chosen;
}

// One CPU of each chosen core, but only of those on a NIC's node if there are any.
static char *advise_whole_cores(const struct doctor_report *report, hwloc_const_bitmap_t one_each)
{
	hwloc_bitmap_t near = hwloc_bitmap_alloc();
	hwloc_bitmap_and(near, one_each, report->near_nics);
	char *command = gale_sprintf("gale doctor --cores %s",
				     cpus_text(hwloc_bitmap_iszero(near) ? one_each : near).text);
	hwloc_bitmap_free(near);
	return command;
}

static void check_siblings(struct doctor_report *report)
{
	report->topic = "SMT siblings";
	hwloc_bitmap_t one_each = cpus_one_per_core(report->cores), all = hwloc_bitmap_alloc();
	for (int cpu = -1; (cpu = hwloc_bitmap_next(report->cores, cpu)) >= 0;) {
		hwloc_bitmap_t siblings = siblings_of(cpu);
		hwloc_bitmap_or(all, all, siblings);
		hwloc_bitmap_free(siblings);
	}
	hwloc_bitmap_andnot(all, all, one_each);
	struct doctor_cpu_list others = cpus_text(all);
	if (hwloc_bitmap_iszero(all))
		report_ok(report, NULL, "each chosen CPU is a whole core");
	else if (!hwloc_bitmap_isequal(one_each, report->cores))
		report_fault(report, advise_whole_cores(report, one_each),
			     "some of CPUs %s share a core, and so its speed: choose one of each",
			     cpus_text(report->cores).text);
	else if (!listed_in("isolated", all))
		report_fault(report, gale_sprintf("sudo chcpu --disable %s", others.text),
			     "programs on CPUs %s share the chosen cores", others.text);
	else
		report_ok(report, NULL, "CPUs %s share the chosen cores, and are isolated",
			  others.text);
	hwloc_bitmap_free(one_each);
	hwloc_bitmap_free(all);
}

static void check_governors(struct doctor_report *report)
{
	report->topic = "Governor";
	hwloc_bitmap_t slow = hwloc_bitmap_alloc();
	struct sysfs_line example = { 0 };
	bool scaled = false;
	for (int cpu = -1; (cpu = hwloc_bitmap_next(report->cores, cpu)) >= 0;) {
		struct sysfs_line governor =
			sysfs_read(SYSFS_CPUS "/cpu%d/cpufreq/scaling_governor", cpu);
		scaled |= governor.text[0] != '\0';
		if (governor.text[0] && strcmp(governor.text, "performance") != 0) {
			hwloc_bitmap_set(slow, cpu);
			example = governor;
		}
	}
	struct doctor_cpu_list list = cpus_text(slow);
	if (example.text[0])
		report_fault(
			report,
			gale_sprintf("sudo cpupower --cpu %s frequency-set --governor performance",
				     list.text),
			"%s on cores %s: a burst finds them slowed down", example.text, list.text);
	else
		report_ok(report, NULL,
			  scaled ? "performance" : "this kernel does not set the frequency");
	hwloc_bitmap_free(slow);
}

static void note_interrupt(const char *folder, hwloc_const_bitmap_t own, gale_buffer *numbers,
			   gale_buffer *names)
{
	enum { LONGEST_NAMES = 100 };
	struct sysfs_line where = sysfs_read("%s/effective_affinity_list", folder);
	if (!where.text[0])
		where = sysfs_read("%s/smp_affinity_list", folder);
	hwloc_bitmap_t cpus = cpus_from(where.text);
	struct sysfs_line handler = sysfs_read("/sys/kernel/irq/%s/actions", basename(folder));
	if (handler.text[0] && hwloc_bitmap_intersects(cpus, own)) {
		gale_buffer_printf(numbers, " %s", basename(folder));
		if (names->size < LONGEST_NAMES) {
			gale_buffer_printf(names, "%s%.40s", names->size ? ", " : "", handler.text);
			gale_buffer_add_string(names, names->size < LONGEST_NAMES ? "" : ", ...");
		}
	}
	hwloc_bitmap_free(cpus);
}

static void check_interrupts(struct doctor_report *report, hwloc_const_bitmap_t own,
			     hwloc_const_bitmap_t rest)
{
	report->topic = "IRQs";
	gale_buffer numbers = { 0 }, names = { 0 };
	glob_t folders;
	if (glob("/proc/irq/[0-9]*", 0, NULL, &folders) == 0)
		for (size_t i = 0; i < folders.gl_pathc; i++)
			note_interrupt(folders.gl_pathv[i], own, &numbers, &names);
	globfree(&folders);
	if (numbers.size)
		report_fault(report,
			     gale_sprintf("for irq in%s; do echo %s | sudo tee "
					  "/proc/irq/$irq/smp_affinity_list; done",
					  gale_buffer_string(&numbers), cpus_text(rest).text),
			     "cores %s serve interrupts: %s", cpus_text(own).text,
			     gale_buffer_string(&names));
	else if (hwloc_bitmap_iszero(own))
		report_ok(report, NULL, "there is no other core to serve them");
	else
		report_ok(report, NULL, "no device interrupts cores %s", cpus_text(own).text);
	gale_buffer_free(&numbers);
	gale_buffer_free(&names);
}

void check_cores(struct doctor_report *report)
{
	// The system needs somewhere to run: if all CPUs were chosen, it keeps the first core.
	hwloc_bitmap_t rest = cpus_from(sysfs_read(SYSFS_CPUS "/online").text);
	hwloc_bitmap_andnot(rest, rest, report->cores);
	if (hwloc_bitmap_iszero(rest)) {
		hwloc_bitmap_free(rest);
		rest = siblings_of(hwloc_bitmap_first(report->cores));
	}
	if (hwloc_bitmap_last(report->cores) > 0) // the boot CPU keeps its tick in any case
		hwloc_bitmap_set(rest, 0);
	hwloc_bitmap_t own = hwloc_bitmap_alloc();
	hwloc_bitmap_andnot(own, report->cores, rest);

	check_isolation(report, own);
	check_siblings(report);
	check_governors(report);
	check_interrupts(report, own, rest);
	hwloc_bitmap_free(own);
	hwloc_bitmap_free(rest);
}
