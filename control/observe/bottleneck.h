// SPDX-License-Identifier: BSD-3-Clause
// Finds the task or CPU that limits a topology, for the verdict (verdict.c).
#pragma once

#include <string.h>

#include "control/observe/snapshot.h"

// These thresholds are shares of the period.
#define LCORE_SATURATED 0.9 // of lcore_load
#define LCORE_SHARED 0.2 // preempted
#define LCORE_NEEDED 0.25 // busy

// The share of its time that an lcore could not have done more. A nearly idle lcore is often ready
// to run while another thread does, above all with busy_poll, and loses nothing by that.
static inline double lcore_load(double busy, double preempted)
{
	return busy < LCORE_NEEDED ? busy : busy + preempted < 1 ? busy + preempted : 1;
}

// Whether other threads take time from an lcore that needs it. If input is lost, any lcore does.
static inline bool lcore_is_shared(double busy, double preempted, bool losing)
{
	return preempted >= LCORE_SHARED && (losing || busy >= LCORE_NEEDED);
}

static inline bool snapshot_state_is(const struct snapshot *snapshot, const char *state)
{
	return strcmp(snapshot->state, state) == 0;
}

static inline bool snapshot_has_ended(const struct snapshot *snapshot)
{
	return snapshot_state_is(snapshot, "finished") || snapshot_state_is(snapshot, "failed");
}

// The span in which rare events are looked for, and the words for it at the end of a sentence.
static inline enum snapshot_span snapshot_long_span(const struct snapshot *snapshot)
{
	return snapshot_has_ended(snapshot) ? WHOLE_RUN : LAST_MINUTE;
}

static inline const char *snapshot_long_span_words(const struct snapshot *snapshot)
{
	return snapshot_has_ended(snapshot) ? "" : " in the last minute";
}

// The first `item` of the list with the highest score, or NULL if none scores at least `least`.
#define SNAPSHOT_HIGHEST(item, list, score, least)                                                 \
	({                                                                                         \
		__typeof__(*(list).items) *found_ = NULL;                                          \
		double highest_ = (least);                                                         \
		SNAPSHOT_FOREACH(item, list)                                                       \
			if ((score) > highest_ || ((score) == highest_ && !found_))                \
				highest_ = (score), found_ = item;                                 \
		found_;                                                                            \
	})

// Each returns false, and leaves `found` alone, if there is no such thing.
bool bottleneck_find_stuck(struct snapshot *snapshot, struct snapshot_bottleneck *found);
bool bottleneck_find_limit(struct snapshot *snapshot, enum snapshot_span span, bool losing,
			   struct snapshot_bottleneck *found);
bool bottleneck_find_stalls(struct snapshot *snapshot, struct snapshot_bottleneck *found);
