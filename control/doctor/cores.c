// SPDX-License-Identifier: BSD-3-Clause
// Examines what could take the chosen cores away from Gale, or slow them.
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

static void examine_isolation(struct examination *exam, hwloc_const_bitmap_t own)
{
	exam->topic = "CPU isolation";
	struct cpu_text list = cpus_text(own);
	char *arguments = gale_sprintf("isolcpus=managed_irq,domain,%s nohz_full=%s rcu_nocbs=%s",
				       list.text, list.text, list.text);
	if (hwloc_bitmap_iszero(own))
		found_fine(exam, NULL, "there is only one core, which Gale must share");
	else if (!listed_in("isolated", own))
		found_fault(exam, boot_command("cores", arguments),
			    "cores %s are not isolated: other programs can run on them", list.text);
	else if (!listed_in("nohz_full", own))
		found_fault(exam, boot_command("cores", arguments),
			    "cores %s are isolated, but the timer tick still interrupts them",
			    list.text);
	else
		found_fine(exam, gale_sprintf("taskset --cpu-list %s gale ...", list.text),
			   "cores %s are isolated, with no timer tick", list.text);
	free(arguments);
}

static void examine_siblings(struct examination *exam)
{
	exam->topic = "SMT siblings";
	hwloc_bitmap_t one_each = hwloc_bitmap_alloc(), all = hwloc_bitmap_alloc();
	for (int cpu = -1; (cpu = hwloc_bitmap_next(exam->cores, cpu)) >= 0;) {
		if (!hwloc_bitmap_isset(all, cpu))
			hwloc_bitmap_set(one_each, cpu);
		hwloc_bitmap_t siblings = siblings_of(cpu);
		hwloc_bitmap_or(all, all, siblings);
		hwloc_bitmap_free(siblings);
	}
	hwloc_bitmap_andnot(all, all, one_each);
	struct cpu_text others = cpus_text(all);
	if (hwloc_bitmap_iszero(all))
		found_fine(exam, NULL, "each chosen CPU is a whole core");
	else if (!hwloc_bitmap_isequal(one_each, exam->cores))
		found_fault(exam, gale_sprintf("gale doctor --cores %s", cpus_text(one_each).text),
			    "some of CPUs %s share a core, and so its speed: choose one of each",
			    cpus_text(exam->cores).text);
	else if (!listed_in("isolated", all))
		found_fault(exam, gale_sprintf("sudo chcpu --disable %s", others.text),
			    "programs on CPUs %s share the chosen cores", others.text);
	else
		found_fine(exam, NULL, "CPUs %s share the chosen cores, and are isolated",
			   others.text);
	hwloc_bitmap_free(one_each);
	hwloc_bitmap_free(all);
}

static void examine_governors(struct examination *exam)
{
	exam->topic = "Governor";
	hwloc_bitmap_t slow = hwloc_bitmap_alloc();
	struct sysfs_line example = { 0 };
	bool scaled = false;
	for (int cpu = -1; (cpu = hwloc_bitmap_next(exam->cores, cpu)) >= 0;) {
		struct sysfs_line governor =
			sysfs_read(SYSFS_CPUS "/cpu%d/cpufreq/scaling_governor", cpu);
		scaled |= governor.text[0] != '\0';
		if (governor.text[0] && strcmp(governor.text, "performance") != 0) {
			hwloc_bitmap_set(slow, cpu);
			example = governor;
		}
	}
	struct cpu_text list = cpus_text(slow);
	if (example.text[0])
		found_fault(
			exam,
			gale_sprintf("sudo cpupower --cpu %s frequency-set --governor performance",
				     list.text),
			"%s on cores %s: a burst finds them slowed down", example.text, list.text);
	else
		found_fine(exam, NULL,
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

static void examine_interrupts(struct examination *exam, hwloc_const_bitmap_t own,
			       hwloc_const_bitmap_t rest)
{
	exam->topic = "IRQs";
	gale_buffer numbers = { 0 }, names = { 0 };
	glob_t folders;
	if (glob("/proc/irq/[0-9]*", 0, NULL, &folders) == 0)
		for (size_t i = 0; i < folders.gl_pathc; i++)
			note_interrupt(folders.gl_pathv[i], own, &numbers, &names);
	globfree(&folders);
	if (numbers.size)
		found_fault(exam,
			    gale_sprintf("for irq in%s; do echo %s | sudo tee "
					 "/proc/irq/$irq/smp_affinity_list; done",
					 gale_buffer_string(&numbers), cpus_text(rest).text),
			    "cores %s serve interrupts: %s", cpus_text(own).text,
			    gale_buffer_string(&names));
	else if (hwloc_bitmap_iszero(own))
		found_fine(exam, NULL, "there is no other core to serve them");
	else
		found_fine(exam, NULL, "no device interrupts cores %s", cpus_text(own).text);
	gale_buffer_free(&numbers);
	gale_buffer_free(&names);
}

void examine_cores(struct examination *exam)
{
	// The system needs somewhere to run: if all CPUs were chosen, it keeps the first core.
	hwloc_bitmap_t rest = cpus_from(sysfs_read(SYSFS_CPUS "/online").text);
	hwloc_bitmap_andnot(rest, rest, exam->cores);
	if (hwloc_bitmap_iszero(rest)) {
		hwloc_bitmap_free(rest);
		rest = siblings_of(hwloc_bitmap_first(exam->cores));
	}
	hwloc_bitmap_t own = hwloc_bitmap_alloc();
	hwloc_bitmap_andnot(own, exam->cores, rest);

	examine_isolation(exam, own);
	examine_siblings(exam);
	examine_governors(exam);
	examine_interrupts(exam, own, rest);
	hwloc_bitmap_free(own);
	hwloc_bitmap_free(rest);
}
