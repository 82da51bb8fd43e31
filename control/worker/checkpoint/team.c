// SPDX-License-Identifier: BSD-3-Clause
// Decides when a checkpoint begins and whether it is whole, from the workers' messages.
#include "control/worker/checkpoint/team.h"

#include "dataplane/base/thread.h"
#include "dataplane/runtime/stores/barrier.h"

void team_init(struct team *team, struct engine *engine)
{
	*team = (struct team){ engine, 1, .lock = PTHREAD_MUTEX_INITIALIZER };
	for (uint32_t id = 1; id < engine->task_limit; id++)
		if (engine_worker_of(engine, id) >= team->size)
			team->size = engine_worker_of(engine, id) + 1;
	team->members = gale_alloc(team->size, sizeof *team->members);
}

void team_free(struct team *team)
{
	pthread_mutex_destroy(&team->lock);
	free(team->members);
}

// The leader's own report is delivered at once, so that it counts as any other worker's.
static void send_to(struct team *team, unsigned worker, struct team_message message)
{
	const struct share *share = &team->engine->share;
	struct team_member *member = &team->members[worker];
	if (worker == share->worker) {
		member->received = message;
	} else if (memcmp(&member->to_send, &message, sizeof message) != 0) {
		member->to_send = message;
		atomic_store(&member->unsent, true);
		full_fence();
		share->notify(share->context, NULL);
	}
}

// `reading` is read first, so that spouts which a stop has ended never pass for the end of input.
static void send_report(struct team *team)
{
	const struct engine *engine = team->engine;
	uint32_t flags = TEAM_STARTED | (team->confirms ? TEAM_CONFIRMS : 0);
	flags |= atomic_load(&engine->barriers->reading) ? TEAM_READING : 0;
	flags |= atomic_load(&engine->stopping) ? TEAM_STOPPING : 0;
	flags |= atomic_load(&engine->barriers->wanted) ? TEAM_WANTED : 0;
	flags |= atomic_load(&engine->barriers->withholds) ? TEAM_WITHHOLDS : 0;
	team->report.flags = flags;
	send_to(team, 0, team->report);
}

static void let_spouts_end(struct team *team)
{
	if (!atomic_exchange(&team->engine->barriers->others_read, true))
		engine_wake(team->engine);
}

// Spouts that have ended are let go while others read, since they would hold up time. So only those
// that end last wait for the last checkpoint. A stop counts once it has reached every worker.
static bool decide(struct team *team, bool due, uint32_t *flags)
{
	uint32_t any = 0, all = UINT32_MAX;
	for (unsigned i = 0; i < team->size; i++) {
		any |= team->members[i].received.flags;
		all &= team->members[i].received.flags;
	}
	if (!(all & TEAM_STARTED))
		return false;
	const bool ends = !(any & TEAM_READING) && !((any ^ all) & TEAM_STOPPING);
	// Sinks write all their rows before the last checkpoint, so another must have them first.
	const bool last = ends && (team->released || !(any & TEAM_WITHHOLDS));
	team->released |= ends;
	const bool begins = ends || due || any & TEAM_WANTED;
	*flags = !last ? 0 : all & TEAM_STOPPING ? TEAM_LAST | TEAM_AT_STOP : TEAM_LAST;
	for (unsigned i = 0; i < team->size; i++) {
		const bool ends_early = any & TEAM_READING && !(team->members[i].received.flags &
								(TEAM_READING | TEAM_STOPPING));
		struct team_message order = team->members[i].to_send;
		order.flags |= *flags | (ends_early ? TEAM_OTHERS_READ : 0);
		order.begun += begins;
		if (i > 0)
			send_to(team, i, order);
		else if (ends_early)
			let_spouts_end(team);
	}
	*flags |= any & TEAM_CONFIRMS;
	return begins;
}

static bool follow(struct team *team, uint32_t *flags)
{
	const struct team_message *order = &team->members[0].received;
	if (order->flags & TEAM_OTHERS_READ)
		let_spouts_end(team);
	*flags = order->flags;
	return order->begun > team->report.done;
}

bool team_begin(struct team *team, bool due, uint32_t *flags)
{
	pthread_mutex_lock(&team->lock);
	send_report(team);
	const bool begins = team_leads(team) ? decide(team, due, flags) : follow(team, flags);
	pthread_mutex_unlock(&team->lock);
	return begins;
}

void team_report(struct team *team, int error)
{
	pthread_mutex_lock(&team->lock);
	team->report.done++;
	team->report.error = error;
	send_report(team);
	pthread_mutex_unlock(&team->lock);
}

bool team_collect(struct team *team, int *error)
{
	bool all = true;
	*error = 0;
	pthread_mutex_lock(&team->lock);
	for (unsigned i = 0; i < (team_leads(team) ? team->size : 1); i++) {
		all &= team->members[i].received.done == team->report.done;
		*error = *error ?: team->members[i].received.error;
	}
	pthread_mutex_unlock(&team->lock);
	return all;
}

void team_conclude(struct team *team, int error)
{
	pthread_mutex_lock(&team->lock);
	for (unsigned i = 1; i < team->size; i++) {
		struct team_message order = team->members[i].to_send;
		order.done = team->report.done;
		order.error = error;
		send_to(team, i, order);
	}
	pthread_mutex_unlock(&team->lock);
}

void team_receive(struct team *team, unsigned worker, struct team_message message)
{
	pthread_mutex_lock(&team->lock);
	team->members[worker].received = message;
	pthread_mutex_unlock(&team->lock);
	barriers_notify(team->engine->barriers);
}

bool team_has_unsent(struct team *team, unsigned worker)
{
	return atomic_load(&team->members[worker].unsent);
}

struct team_message team_take_unsent(struct team *team, unsigned worker)
{
	pthread_mutex_lock(&team->lock);
	atomic_store(&team->members[worker].unsent, false);
	const struct team_message message = team->members[worker].to_send;
	pthread_mutex_unlock(&team->lock);
	return message;
}
