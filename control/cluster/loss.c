// SPDX-License-Identifier: BSD-3-Clause
// Counts and describes lost workers and tuples.
#include "control/cluster/loss.h"

#include <inttypes.h>

struct cluster_loss loss_inherited(const json_t *topology, const json_t *status)
{
	// A run on finite input starts again from the beginning, which makes up for any loss.
	if (!topology_resumes(topology))
		return (struct cluster_loss){ 0 };
	return (struct cluster_loss){
		integer_at(status, "lost_workers") + text_is(status, "state", "running"),
		integer_at(status, "lost_tuples"),
		flag_at(status, "may_skip"),
		flag_at(status, "declined"),
		flag_at(status, "had_output"),
	};
}

static bool add_up(struct store *store, const json_t *topology, struct cluster_loss *loss)
{
	json_auto_t *members = topology_members(store, topology);
	*loss = (struct cluster_loss){ 0 };
	const char *name;
	json_t *status;
	json_object_foreach(members, name, status) {
		if (!member_is(name, "status") ||
		    !(topology_resumes(topology) || status_is_current(topology, status)))
			continue;
		const json_t *lock = member_of(members, "worker", integer_at(status, "worker"));
		loss->workers += integer_at(status, "lost_workers") +
				 (text_is(status, "state", "running") &&
				  integer_at(lock, "_serial") != integer_at(status, "incarnation"));
		loss->tuples += integer_at(status, "lost_tuples");
		loss->may_skip |= flag_at(status, "may_skip");
		loss->declined |= flag_at(status, "declined");
		loss->had_output |= flag_at(status, "had_output");
	}
	return members != NULL;
}

bool loss_count(struct store *store, const json_t *topology, struct cluster_loss *loss)
{
	if (!add_up(store, topology, loss))
		return false;
	if (loss->workers == 0)
		return true;
	// Records are read one by one, so a status may have been older than the absence of its
	// lock.
	store_sync(store);
	return add_up(store, topology, loss);
}

char *loss_describe(struct cluster_loss loss)
{
	GALE_AUTO_BUFFER gale_buffer text = { 0 };
	if (loss.workers > 0)
		gale_buffer_printf(&text,
				   "%" PRId64 " worker%s ended without draining, which loses state "
				   "and untracked tuples%s",
				   loss.workers, loss.workers == 1 ? "" : "s",
				   loss.tuples > 0 ? ", and " : "");
	if (loss.tuples > 0)
		gale_buffer_printf(&text,
				   "up to %" PRId64 " untracked tuples were lost between workers",
				   loss.tuples);
	return text.size > 0 ? gale_strdup(gale_buffer_string(&text)) : NULL;
}

worker_end worker_end_of(struct store *store, const json_t *topology, unsigned worker,
			 int64_t incarnation)
{
	store_sync(store); // the cached status may be older than the absence of the lock
	json_auto_t *status = member_get(store, topology, "status", worker);
	if (integer_at(status, "incarnation") != incarnation)
		return WORKER_LOST;
	if (text_is(status, "state", "left"))
		return WORKER_LEFT;
	return text_is(status, "state", "drained") ? WORKER_DRAINED : WORKER_LOST;
}
