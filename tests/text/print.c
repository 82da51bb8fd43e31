// SPDX-License-Identifier: BSD-3-Clause
// print acks a row only once it is in the file, and none if the write fails.
#include <criterion/criterion.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include <gale/gale.h>

enum { ROWS = 5000, FIRST = 1000, LINE_SIZE = sizeof "{\"n\":1000}\n" - 1 };

struct row {
	uint64_t n;
};

static const char *path;
static unsigned emitted, acked, acked_early;

static gale_step next(gale_task *task)
{
	if (emitted == ROWS)
		return GALE_DONE;
	gale_out out = gale_out_begin(task, 0);
	GALE_EMIT(&out, gale_track(task, emitted), (struct row){ FIRST + emitted });
	gale_out_end(&out);
	emitted++;
	return GALE_BUSY;
}

static void ack(gale_task *task, uint64_t id)
{
	(void)task;
	struct stat status;
	acked++;
	acked_early += stat(path, &status) || (uint64_t)status.st_size < (id + 1) * LINE_SIZE;
}

GALE_SPOUT(numbers, .traits = GALE_TRACKED, .output = GALE_FIELDS(struct row, n), .next = next,
	   .ack = ack);

static bool print_to(const char *file)
{
	gale_topology *topology = gale_topology_new("print");
	gale_add(topology, "numbers", &numbers_spout);
	gale_node *print = gale_add_named(topology, "out", "print");
	gale_set(print, "file", path = file);
	GALE_FROM(print, "numbers");
	gale_worker *worker = gale_start(topology);
	cr_assert_not_null(worker, "%s", gale_error(topology));
	bool succeeded = gale_wait(worker);
	gale_worker_free(worker);
	gale_topology_free(topology);
	return succeeded;
}

Test(print, acks_follow_the_write)
{
	char file[] = "/tmp/gale-print-XXXXXX";
	close(mkstemp(file));
	bool succeeded = print_to(file);
	unlink(file);
	cr_assert(succeeded);
	cr_assert_eq(acked, ROWS);
	cr_assert_eq(acked_early, 0);
}

Test(print, a_failed_write_acks_nothing)
{
	cr_assert_not(print_to("/dev/full"));
	cr_assert_eq(acked, 0);
}
