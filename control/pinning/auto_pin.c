// SPDX-License-Identifier: BSD-3-Clause
// Three rules keep tasks from going back and forth. An lcore must be strained for some seconds, a
// move must be a clear gain both in the model and when measured, and the time between trials
// doubles for as long as they follow one another.
#include "control/pinning/auto_pin.h"

#include <sys/param.h>

#include "control/observe/bottleneck.h"
#include "dataplane/base/log.h"

enum { SAMPLE_TICKS = 4, STRAINED_SAMPLES = 8 };

#define LEAST_GAIN 1.15
#define FIRST_INTERVAL (5 * GALE_SECOND)
#define INTERVAL_AFTER_FAILURE (60 * GALE_SECOND)
#define LONGEST_INTERVAL (600 * GALE_SECOND)

bool auto_pin_may_try(const struct auto_pin *pin, int64_t now)
{
	return !pin->interval || now - pin->tried_at >= pin->interval;
}

void auto_pin_note_trial(struct auto_pin *pin, int64_t now, bool kept)
{
	const bool was_calm = now - pin->tried_at > pin->interval + LONGEST_INTERVAL;
	const int64_t doubled = was_calm ? 0 : MIN(2 * pin->interval, LONGEST_INTERVAL);
	pin->interval = MAX(doubled, kept ? FIRST_INTERVAL : INTERVAL_AFTER_FAILURE);
	pin->tried_at = now;
}

// Describes an lcore that is overloaded, or whose CPU another thread takes. False if there is none.
static bool describe_strain(const struct auto_pin *pin, gale_buffer *words)
{
	const struct live_sample *sample = experiment_newest(pin->experiment);
	for (unsigned i = 0; i < sample->lcore_count; i++) {
		const int cpu = pin->monitor->engine->lcores[i].cpu;
		const double busy = sample->lcores[i].busy_ns / sample->ns;
		const double preempted = sample->lcores[i].preempted_ns / sample->ns;
		if (lcore_is_shared(busy, preempted, busy > 0 && sample->lost > 0))
			gale_buffer_printf(words, "other threads take %.0f%% of CPU %d",
					   100 * MIN(preempted, 1), cpu);
		else if (lcore_load(busy, preempted) >= LCORE_SATURATED)
			gale_buffer_printf(words, "CPU %d stays overloaded, at %.0f%% busy", cpu,
					   100 * MIN(busy, 1));
		else
			continue;
		return true;
	}
	return false;
}

static void consider_trial(struct auto_pin *pin)
{
	GALE_AUTO_BUFFER gale_buffer strain = { 0 }, moves = { 0 };
	if (!describe_strain(pin, &strain)) {
		pin->strained_samples = 0;
		return;
	}
	if (++pin->strained_samples < STRAINED_SAMPLES || !auto_pin_may_try(pin, gale_clock()))
		return;
	pin->strained_samples = 0;
	const bool trying = experiment_try(pin->experiment, &moves);
	if (!trying && gale_clock() < pin->quiet_until)
		return;
	log_message("auto-pin: %s; %s", gale_buffer_string(&strain), gale_buffer_string(&moves));
	pin->quiet_until = trying ? 0 : gale_clock() + LONGEST_INTERVAL;
}

static void forget(struct auto_pin *pin)
{
	experiment_free(pin->experiment);
	pin->experiment = NULL;
	pin->strained_samples = 0;
}

void auto_pin_interrupt(struct auto_pin *pin)
{
	if (pin->experiment && experiment_is_trying(pin->experiment)) {
		experiment_undo_all(pin->experiment);
		log_message("auto-pin: moved back: `gale tune` has taken over");
	}
	forget(pin);
}

// Each trial has a new experiment, since a placement that lost once may win on other input.
void auto_pin_tick(struct auto_pin *pin)
{
	if (!pin->experiment)
		pin->experiment = experiment_new(
			pin->monitor,
			(struct experiment_settings){ GOAL_THROUGHPUT, SAMPLE_TICKS, LEAST_GAIN });
	GALE_AUTO_BUFFER gale_buffer words = { 0 };
	const bool was_trying = experiment_is_trying(pin->experiment);
	const enum experiment_event event = experiment_tick(pin->experiment, &words);
	if (event == EXPERIMENT_SAMPLED)
		consider_trial(pin);
	if (event == EXPERIMENT_SAMPLED || event == EXPERIMENT_WAITING)
		return;
	if (was_trying) {
		log_message("auto-pin: %s%s", event == EXPERIMENT_DISTURBED ? "moved back: " : "",
			    gale_buffer_string(&words));
		auto_pin_note_trial(pin, gale_clock(), event == EXPERIMENT_KEPT);
	}
	forget(pin);
}
