// SPDX-License-Identifier: BSD-3-Clause
// Timers for keyed state, such as the expiry of idle keys. Put a gale_timer in each value of a
// gale_table, set it as rows arrive, and take the timers that are due as the watermark moves:
//
//	gale_timer_set(timers, &flow->timer, gale_after(row->time.ns, idle));
//
//	for (unsigned steps = 1; gale_timers_due(timers, watermark); steps++) {
//		gale_timer *timer = gale_timers_step(timers);
//		if (timer)
//			expire(GALE_TIMER_OWNER(timer, struct flow, timer));
//		if (steps % 32 == 0 && gale_should_yield(task))
//			return GALE_BUSY;
//	}
//
// Timers fire in the order of their deadlines, to the nanosecond, and equal ones in no set order.
// No call's cost depends on the number of timers or on how far time has jumped, and postponing a
// timer is one store. A set of timers belongs to one task.
#pragma once

#include <gale/arena.h>

typedef struct gale_timers gale_timers;

// A zeroed timer is not set. One that is set must not move, so cancel it before removing its key.
typedef struct gale_timer {
	int64_t deadline; // it can be read, also after the timer has fired
	struct gale_timer **slot; // private
} gale_timer;

#define GALE_TIMER_OWNER(timer, type, member) ((type *)((char *)(timer)-offsetof(type, member)))

// A timer that is set takes 8 bytes from the account. Setting one never fails: it may overdraw the
// account, whose tables then refuse new keys.
GALE_API gale_timers *gale_timers_new(gale_account *account);
GALE_API void gale_timers_free(gale_timers *timers); // accepts NULL, and touches no timer

// Has gale_timers_step show `prefetch` groups of timers that are likely to fire soon, so that the
// cache misses for what their keys point to can overlap. The callback must change no timer.
typedef void gale_timers_prefetch(void *argument, gale_timer *const *soon, unsigned count);
GALE_API void gale_timers_set_prefetch(gale_timers *timers, gale_timers_prefetch *prefetch,
				       void *argument);

static inline bool gale_timer_is_set(const gale_timer *timer)
{
	return timer->slot != NULL;
}

GALE_API void gale_timer_cancel(gale_timers *timers, gale_timer *timer); // it need not be set

// Sets a timer for its `deadline` if its bytes are a copy of a timer that was set, as they are in
// an entry that was restored from a checkpoint or came from another task.
GALE_API void gale_timer_restore(gale_timers *timers, gale_timer *timer);

// Only gale_timer_set should call this.
GALE_API void gale_timer_insert(gale_timers *timers, gale_timer *timer, int64_t deadline);

// Sets a timer, or changes its deadline. A deadline before that of a timer which has already fired
// counts as equal to that one. Time starts afresh whenever no timer is set, so after a step back,
// first take all timers with a `now` of INT64_MAX.
static inline void gale_timer_set(gale_timers *timers, gale_timer *timer, int64_t deadline)
{
	if (gale_timer_is_set(timer) && deadline >= timer->deadline)
		timer->deadline = deadline;
	else
		gale_timer_insert(timers, timer, deadline);
}

// Returns false once no timer has a deadline at or before `now`.
GALE_API bool gale_timers_due(const gale_timers *timers, int64_t now);

// Call this only directly after gale_timers_due has returned true. It returns the earliest timer,
// which is then no longer set, or NULL after a microsecond or two of sorting.
GALE_API gale_timer *gale_timers_step(gale_timers *timers);
