// SPDX-License-Identifier: BSD-3-Clause
// Says in a sentence or two what matters most about a topology. Loss comes first, with its likely
// cause. Next come the states in which the figures of tasks and lcores would mislead, and only then
// the bottleneck that those figures show. docs/reference/metrics.md lists the kinds in the same
// order.
#include <inttypes.h>
#include <stdlib.h>

#include <gale/buffer.h>
#include <gale/value.h>

#include "control/observe/bottleneck.h"
#include "control/observe/losses.h"
#include "control/worker/checkpoint/checkpoints.h"

#define LONG_PAUSE 0.2 // of the period; the shares of its lcores then mean little
#define FAILING 0.01 // of a spout's settled trees

#define LINK_ADVICE "Look at the interface, its cable and the other end."

static bool conclude(struct snapshot_bottleneck *found, const char *kind, const char *advice,
		     const char *summary)
{
	*found = (struct snapshot_bottleneck){ kind, NULL, summary, advice, -1, -1 };
	return true;
}

// A cluster's statistics lack the workers that do not answer, and the state of any is the whole's.
static bool find_missing_worker(struct snapshot *snapshot, struct snapshot_bottleneck *found)
{
	SNAPSHOT_FOREACH(worker, snapshot->workers) {
		if (strcmp(worker->state, "absent") != 0 &&
		    strcmp(worker->state, "starting") != 0 &&
		    strcmp(worker->state, "unreachable") != 0)
			continue;
		conclude(found, "degraded", "Look at its last error and its log.",
			 snapshot_text(snapshot, "Worker %d is %s, so its tasks are not measured.",
				       worker->worker, worker->state));
		found->worker = worker->worker;
		return true;
	}
	return false;
}

static bool find_deactivated(struct snapshot *snapshot, struct snapshot_bottleneck *found)
{
	return snapshot_state_is(snapshot, "inactive") &&
	       conclude(found, "paused", "Resume it with `gale activate`.",
			"The run is paused: its spouts take no input.");
}

// Finds pauses of the whole process that took at least this share of the span.
static bool find_process_pause(struct snapshot *snapshot, enum snapshot_span span, double least,
			       struct snapshot_bottleneck *found)
{
	const struct snapshot_period *period = &snapshot->period[span];
	const uint64_t ns = snapshot->period[snapshot_long_span(snapshot)].counts.paused_ns;
	return period->counts.paused_ns && period->paused >= least &&
	       conclude(found, "stalls",
			"Look for SIGSTOP, a debugger, or a frozen cgroup or virtual machine.",
			snapshot_text(snapshot,
				      "The whole process stalled: it was paused for at least %s%s.",
				      gale_human_duration(ns).text,
				      snapshot_long_span_words(snapshot)));
}

static bool starts_with(const char *text, const char *start)
{
	return strncmp(text, start, strlen(start)) == 0;
}

// The values of a spout's note `state` that mean that it has no source.
static bool means_disconnected(const char *state)
{
	return starts_with(state, "connecting") || starts_with(state, "reconnecting") ||
	       starts_with(state, "restarting") ||
	       (starts_with(state, "connected to 0 of ") && strchr(state, ';'));
}

static uint64_t port_counter(const struct snapshot_port *port, const char *name)
{
	const struct snapshot_counter *counter = SNAPSHOT_FIND(port->counters, name);
	return counter ? counter->value : 0;
}

// Finds a port of this component whose link is not up. Some virtual devices deliver frames while
// they call their link down.
static bool find_link_down(struct snapshot *snapshot, enum snapshot_span span,
			   const struct snapshot_component *component,
			   struct snapshot_bottleneck *found)
{
	const bool reads = strcmp(component->kind, "spout") == 0;
	SNAPSHOT_FOREACH(port, snapshot->ports) {
		const struct snapshot_note *link = SNAPSHOT_FIND(
			component->notes, snapshot_text(snapshot, "port.%s.link", port->name));
		if (link && strcmp(link->text, "up") != 0 && port->period[span].rate == 0)
			return conclude(found, reads ? "disconnected" : "blocked", LINK_ADVICE,
					snapshot_text(snapshot, "The link of %s is %s%s.",
						      port->name, link->text,
						      reads ? "" : ", so nothing is sent on it"));
	}
	return false;
}

static bool find_unable_to_send(struct snapshot *snapshot, enum snapshot_span span,
				struct snapshot_bottleneck *found)
{
	SNAPSHOT_FOREACH(bolt, snapshot->components)
		if (strcmp(bolt->kind, "bolt") == 0 && !snapshot_has_ended(snapshot) &&
		    find_link_down(snapshot, span, bolt, found))
			return true;
	return false;
}

static bool find_disconnected(struct snapshot *snapshot, enum snapshot_span span,
			      struct snapshot_bottleneck *found)
{
	SNAPSHOT_FOREACH(spout, snapshot->components) {
		if (strcmp(spout->kind, "spout") != 0)
			continue;
		if (find_link_down(snapshot, span, spout, found))
			return true;
		const struct snapshot_note *state = SNAPSHOT_FIND(spout->notes, "state");
		if (state && means_disconnected(state->text) && spout->period[span].rate == 0)
			return conclude(found, "disconnected", "Look at its source.",
					snapshot_text(snapshot, "%s is stalled: it is %s.",
						      spout->name, state->text));
	}
	return false;
}

static bool find_failing(struct snapshot *snapshot, enum snapshot_span span,
			 struct snapshot_bottleneck *found)
{
	SNAPSHOT_FOREACH(spout, snapshot->components) {
		const struct snapshot_counts *counts = &spout->period[span].counts;
		const uint64_t settled = counts->acked + counts->failed;
		if (strcmp(spout->kind, "spout") == 0 && counts->failed > FAILING * settled)
			return conclude(found, "failing",
					counts->timed_out > counts->failed / 2
						? "Look for a bolt that acks late or never, or "
						  "raise `timeout`."
						: "Look for the bolt that fails them, and at its "
						  "last error.",
					snapshot_text(snapshot,
						      "%" PRIu64 " of %" PRIu64
						      " trees of %s failed, %" PRIu64
						      " of them by timing out.",
						      counts->failed, settled, spout->name,
						      counts->timed_out));
	}
	return false;
}

// A checkpoint is due after the interval, or after twice the time that the last took.
static bool find_overdue_checkpoint(struct snapshot *snapshot, struct snapshot_bottleneck *found)
{
	const struct snapshot_checkpoints *last = &snapshot->checkpoints;
	return last->interval_ns &&
	       last->age_ns > last->interval_ns + 3 * last->duration_ns + CHECKPOINT_GRACE &&
	       conclude(found, "checkpoint", "The run's messages say why.",
			snapshot_text(snapshot, "No checkpoint has been written for %s.",
				      gale_human_duration(last->age_ns).text));
}

// Finds anything but loss that is wrong in this span.
static bool find_fault(struct snapshot *snapshot, enum snapshot_span span, bool losing,
		       struct snapshot_bottleneck *found)
{
	return find_missing_worker(snapshot, found) || bottleneck_find_stuck(snapshot, found) ||
	       find_deactivated(snapshot, found) ||
	       find_process_pause(snapshot, span, LONG_PAUSE, found) ||
	       (!losing && find_overdue_checkpoint(snapshot, found)) ||
	       find_unable_to_send(snapshot, span, found) ||
	       bottleneck_find_limit(snapshot, span, losing, found) ||
	       find_disconnected(snapshot, span, found) || find_failing(snapshot, span, found);
}

static bool find_stalls(struct snapshot *snapshot, struct snapshot_bottleneck *found)
{
	return find_process_pause(snapshot, snapshot_long_span(snapshot), 0, found) ||
	       bottleneck_find_stalls(snapshot, found);
}

// Whether a lack of time may be the cause of any of these.
static bool any_for_lack_of_time(struct snapshot_losses losses)
{
	return SNAPSHOT_HIGHEST(l, losses, l->kind < LOSS_DECLARED, 1);
}

// Names the worst place for each kind of loss. Trees and workers have verdicts of their own.
static void describe_losses(struct snapshot_losses losses, gale_buffer *text)
{
	static const char *const verbs[] = { [LOSS_DROPPED] = "dropped",
					     [LOSS_SHED] = "shed",
					     [LOSS_UNDELIVERED] = "could not deliver",
					     [LOSS_DECLARED] = "lost" };
	for (enum loss_kind kind = 0; kind < GALE_COUNT(verbs); kind++) {
		const struct snapshot_loss *worst = SNAPSHOT_HIGHEST(l, losses, l->kind == kind, 1);
		if (!worst)
			continue;
		uint64_t count = kind == LOSS_DROPPED ? 0 : worst->count;
		SNAPSHOT_FOREACH(loss, losses) // a port's drops are split by their causes
			if (kind == LOSS_DROPPED && loss->where == worst->where)
				count += loss->count;
		gale_buffer_printf(text, "%s%s %s %s %s%s", text->size ? " and " : "", worst->where,
				   verbs[kind], gale_human(count, "").text, worst->unit,
				   count == 1 ? "" : "s");
		if (kind == LOSS_DECLARED)
			gale_buffer_printf(text, " (%s)", worst->cause);
	}
}

// Ports count unsent frames only for the whole run, so this goes by the commonest cause in that.
static const char *advise_on_undelivered(const struct snapshot *snapshot)
{
	static const char *const causes[][2] = {
		{ "unsent_too_long", "The frames exceed the MTU: raise that, or turn off the "
				     "offloads that merge them." },
		{ "unsent_cut", "Only the start of those frames was captured." },
		{ "unsent_link_type", "Only Ethernet frames can be sent." },
		{ "unsent_link_down", "The link was down. " LINK_ADVICE },
		{ "unsent_queue_full",
		  "The port is too slow: use more ports, or `when_full: wait`." },
	};
	uint64_t undelivered = 0;
	SNAPSHOT_FOREACH(component, snapshot->components)
		undelivered += component->period[WHOLE_RUN].counts.undelivered;
	for (size_t i = 0; i < GALE_COUNT(causes); i++) {
		uint64_t unsent = 0;
		SNAPSHOT_FOREACH(port, snapshot->ports)
			unsent += port_counter(port, causes[i][0]);
		if (unsent > undelivered / 2)
			return causes[i][1];
	}
	return "Look at what it writes to, and at its last error.";
}

// Advice for loss that no lack of time explains, or NULL.
static const char *advise_on_outside_loss(const struct snapshot *snapshot, enum snapshot_span span)
{
	const struct snapshot_port *port =
		SNAPSHOT_HIGHEST(p, snapshot->ports, p->period[span].counts.packets.dropped, 1);
	if (port) {
		const uint64_t half = port->period[WHOLE_RUN].counts.packets.dropped / 2;
		if (port_counter(port, "dropped_errors") > half)
			return "The device found them damaged or too long: look at the cable and "
			       "the MTU.";
		if (port_counter(port, "dropped_too_long") > half)
			return "They are too long for AF_XDP: read the interface without `xdp:`.";
		return NULL;
	}
	return SNAPSHOT_HIGHEST(c, snapshot->components, c->period[span].counts.undelivered, 1)
		       ? advise_on_undelivered(snapshot)
		       : NULL;
}

static const char *advise_on_bursts(const struct snapshot *snapshot, enum snapshot_span span)
{
	if (SNAPSHOT_HIGHEST(e, snapshot->edges, e->period[span].counts.shed, 1))
		return "Bursts fill the edge: raise `ring`.";
	if (!snapshot->ports.count)
		return "Look at the sender, and at the way from it.";
	return snapshot->busy_poll
		       ? "Bursts fill the port's ring: run on more cores, with CPUs of their own."
		       : "Bursts fill the port's ring: try --busy-poll, or more cores.";
}

// Loss is reported for a minute, because bursts would leave most seconds looking healthy.
static bool find_loss(struct snapshot *snapshot, enum snapshot_span span,
		      struct snapshot_bottleneck *found)
{
	const enum snapshot_span long_span = snapshot_long_span(snapshot);
	const struct snapshot_losses losses = losses_find(snapshot, long_span);
	GALE_AUTO_BUFFER gale_buffer text = { 0 };
	describe_losses(losses, &text);
	if (text.size == 0)
		return false;
	gale_buffer_printf(&text, "%s.", snapshot_long_span_words(snapshot));
	const bool losing = any_for_lack_of_time(losses_find(snapshot, span));
	const char *advice =
		any_for_lack_of_time(losses)
			? advise_on_outside_loss(snapshot, long_span)
			: "Look at the run's messages, and at that component's counters.";
	if (find_fault(snapshot, span, losing && !advice, found) || find_stalls(snapshot, found))
		gale_buffer_printf(&text, " %s", found->summary);
	else if (losing)
		conclude(found, "", advise_on_bursts(snapshot, long_span), "");
	else
		conclude(found, "", "The last whole second shows no loss, and no cause for it.",
			 "");
	found->kind = "loss";
	found->summary = snapshot_text(snapshot, "%s", gale_buffer_string(&text));
	found->advice = advice ?: found->advice;
	return true;
}

static bool find_ending(struct snapshot *snapshot, struct snapshot_bottleneck *found)
{
	if (snapshot_state_is(snapshot, "failed"))
		return conclude(found, "failed", "Its last message says why.", "The run failed.");
	return (snapshot_state_is(snapshot, "draining") ||
		snapshot_state_is(snapshot, "stopping")) &&
	       conclude(found, "draining", "",
			"The run is stopping, and finishes what is in flight.");
}

static const char *describe_health(struct snapshot *snapshot, enum snapshot_span span)
{
	const struct snapshot_lcore *busiest =
		SNAPSHOT_HIGHEST(l, snapshot->lcores, l->period[span].busy, 0);
	const bool silent = !snapshot->period[span].counts.tuples;
	return snapshot_text(snapshot, "%s; the busiest core is at %.0f%%.",
			     !silent             ? "The input sets the pace"
			     : span == WHOLE_RUN ? "The spouts emitted nothing"
						 : "The spouts emitted nothing in the last second",
			     busiest ? 100 * busiest->period[span].busy : 0);
}

static const char *title_of(const char *kind)
{
	static const char *const titles[][2] = {
		{ "none", "No bottleneck" }, { "loss", "Loss" },
		{ "degraded", "Degraded" },  { "paused", "Paused" },
		{ "stalls", "Stalls" },      { "disconnected", "No input" },
		{ "checkpoint", "Overdue" }, { "failing", "Failures" },
		{ "failed", "Failed" },      { "draining", "Draining" },
	};
	for (size_t i = 0; i < GALE_COUNT(titles); i++)
		if (strcmp(titles[i][0], kind) == 0)
			return titles[i][1];
	return "Bottleneck";
}

static int longer_first(const void *left, const void *right)
{
	const struct snapshot_stall *a = left, *b = right;
	return (a->duration_ns < b->duration_ns) - (a->duration_ns > b->duration_ns);
}

void snapshot_analyse(struct snapshot *snapshot)
{
	if (snapshot->stalls.count)
		qsort(snapshot->stalls.items, snapshot->stalls.count, sizeof(struct snapshot_stall),
		      longer_first);
	snapshot->losses = losses_find(snapshot, WHOLE_RUN);
	snapshot->lost = 0;
	SNAPSHOT_FOREACH(loss, snapshot->losses)
		snapshot->lost += loss->count;
	const enum snapshot_span span = snapshot_has_ended(snapshot) ? WHOLE_RUN : LAST_SECOND;
	struct snapshot_bottleneck *found = &snapshot->bottleneck;
	if (!find_loss(snapshot, span, found) && !find_fault(snapshot, span, false, found) &&
	    !find_ending(snapshot, found) && !find_stalls(snapshot, found))
		conclude(found, "none", "", describe_health(snapshot, span));
	found->title = title_of(found->kind);
}
