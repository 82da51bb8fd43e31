// SPDX-License-Identifier: BSD-3-Clause
// Timers, against a plain array.
#include <criterion/criterion.h>

#include <gale/timers.h>

#include "tests/state/random.h"

enum { TIMERS = 700 };

struct timers_test {
	gale_timers *wheel;
	gale_timer timers[TIMERS];
	bool set[TIMERS];
	unsigned fired;
};

static int64_t earliest(const struct timers_test *test)
{
	int64_t least = INT64_MAX;
	for (size_t i = 0; i < TIMERS; i++)
		if (test->set[i] && test->timers[i].deadline < least)
			least = test->timers[i].deadline;
	return least;
}

// Stopping after a few steps leaves cascades half done.
static void fire(struct timers_test *test, int64_t now, unsigned steps)
{
	for (; steps && gale_timers_due(test->wheel, now); steps--) {
		gale_timer *timer = gale_timers_step(test->wheel);
		if (!timer)
			continue;
		if (!test->set[timer - test->timers] || gale_timer_is_set(timer) ||
		    timer->deadline > now || timer->deadline != earliest(test))
			cr_assert_fail("timer %td fired out of turn", timer - test->timers);
		test->set[timer - test->timers] = false;
		test->fired++;
	}
	if (steps && now != INT64_MAX && earliest(test) <= now)
		cr_assert_fail("a timer that is due did not fire");
}

Test(timers, fire_in_order_at_every_scale_and_after_a_step_back)
{
	gale_account account = { 0 };
	struct timers_test test = { gale_timers_new(&account) };
	uint64_t seed = 1;
	for (unsigned bits = 58; bits > 0; bits -= 2) {
		const uint64_t span = UINT64_C(1) << bits;
		int64_t now = -(int64_t)span;
		for (unsigned round = 0; round < 6000; round++) {
			const size_t i = random_next(&seed) % TIMERS;
			test.set[i] = random_next(&seed) % 8;
			if (test.set[i])
				gale_timer_set(test.wheel, &test.timers[i],
					       now + (int64_t)(random_next(&seed) % span));
			else
				gale_timer_cancel(test.wheel, &test.timers[i]);
			if (round % 500 == 499)
				now += (int64_t)(random_next(&seed) % span);
			fire(&test, now, random_next(&seed) % 4);
		}
		fire(&test, INT64_MAX, UINT32_MAX);
		cr_assert_eq(earliest(&test), INT64_MAX);
	}
	cr_assert_gt(test.fired, 50000);
	gale_timers_free(test.wheel);
	cr_assert_eq(account.used, 0);
}

Test(timers, a_copy_is_restored_only_if_it_was_set)
{
	gale_account account = { 0 };
	gale_timers *old = gale_timers_new(&account), *new = gale_timers_new(&account);
	gale_timer timer = { 0 }, idle = { 0 };
	gale_timer_set(old, &timer, 5);
	gale_timer_set(old, &timer, 9);
	gale_timer copy = timer;
	gale_timers_free(old);
	gale_timer_restore(new, &copy);
	gale_timer_restore(new, &idle);
	cr_assert(!gale_timers_due(new, 8));
	cr_assert(gale_timers_due(new, 9));
	cr_assert_eq(gale_timers_step(new), &copy);
	cr_assert(!gale_timers_due(new, INT64_MAX));
	gale_timers_free(new);
}
