// SPDX-License-Identifier: BSD-3-Clause
// A plugin's counters, from its task to the snapshot.
#include <criterion/criterion.h>

#include <gale/gale.h>
#include <gale/loss.h>

#include "control/observe/observer.h"
#include "control/worker/worker.h"

struct counted_row {
	uint64_t value;
};

static gale_step count_once(gale_task *task)
{
	const gale_counter_spec received = { "received", GALE_TOTAL, GALE_OF_PORT, "eth0.5" };
	gale_count(gale_counter_make(task, received), 3);
	gale_count(gale_counter_new(task, "port.eth0.5.received"), 4);
	gale_count(gale_counter_new(task, "port.eth0.5.crc_errors"), 2);
	gale_count(gale_counter_new(task, "packets.malformed"), 5);
	gale_count(gale_counter_new(task, "port.busy"), 1);
	gale_count(gale_loss_new(task, "garbled", "frame", "garbled"), 6);
	gale_loss_new(task, "never", "frame", "never");
	return GALE_DONE;
}

GALE_SPOUT(counting, .output = GALE_FIELDS(struct counted_row, value), .next = count_once);

static unsigned take_all(gale_task *task, const void *rows, unsigned count)
{
	(void)task, (void)rows;
	return count;
}

GALE_BOLT(taking, .execute = take_all);

Test(observe, a_counter_has_its_subject_by_spec_or_by_name)
{
	gale_topology *topology = gale_topology_new("counters");
	gale_add(topology, "source", &counting_spout);
	GALE_FROM(gale_add(topology, "sink", &taking_bolt), "source");
	gale_worker *worker = gale_start(topology);
	cr_assert(worker && gale_wait(worker));
	struct snapshot *snapshot = observer_snapshot(worker->observer, false);
	gale_worker_free(worker);
	gale_topology_free(topology);

	const struct snapshot_port *port = SNAPSHOT_FIND(snapshot->ports, "eth0.5");
	const struct snapshot_component *source = SNAPSHOT_FIND(snapshot->components, "source");
	cr_assert_eq(snapshot->ports.count, 1);
	cr_expect_eq(port->period[WHOLE_RUN].counts.packets.received, 7);
	cr_expect_eq(SNAPSHOT_FIND(port->counters, "crc_errors")->value, 2);
	cr_expect_eq(snapshot->period[WHOLE_RUN].counts.packets.malformed, 5);
	cr_expect_eq(SNAPSHOT_FIND(source->counters, "port.eth0.5.received")->value, 7);
	cr_expect_eq(SNAPSHOT_FIND(source->counters, "port.busy")->value, 1);
	cr_expect_eq(SNAPSHOT_FIND(source->counters, "garbled")->value, 6);
	cr_expect(snapshot->lost == 6 && snapshot->losses.count == 1);
	// On a busy machine a sentence about a shared CPU follows. Nothing else may.
	const char *summary = snapshot->bottleneck.summary;
	GALE_AUTO_FREE char *own =
		strndup(summary, (strstr(summary, " CPU ") ?: strchr(summary, 0)) - summary);
	cr_expect_str_eq(own, "source lost 6 frames (garbled).");
	snapshot_free(snapshot);
}
