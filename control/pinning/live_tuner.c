// SPDX-License-Identifier: BSD-3-Clause
// The sessions of `gale tune NAME`. Auto-pin rests while there is one.
#include "control/pinning/live_tuner.h"

#include "control/observe/client.h"
#include "control/observe/fields.h"
#include "control/pinning/auto_pin.h"
#include "control/pinning/one_core.h"
#include "dataplane/base/log.h"

#define LEAST_GAIN 1.05
#define TICK (GALE_SECOND / SAMPLES_PER_SECOND)
#define LONGEST_SAMPLE (3600 * GALE_SECOND)

// Silence is counted in ticks, so that it does not run out while the process is paused.
enum { MOST_TRIALS = 4, MOST_SILENT_TICKS = 15 };

struct live_tuner {
	struct observer_extension extension;
	bool pins_itself;
	struct auto_pin auto_pin;
	struct one_core one_core;
	struct monitor *monitor;

	// The last session.
	json_int_t session;
	struct experiment *experiment; // NULL once it has ended
	unsigned trials, silent_ticks;
	json_t *progress; // the lines that the command has yet to get
	json_t *outcome; // the reply with which it ended, or NULL
};

// Takes the reference to `outcome`.
static void end_session(struct live_tuner *tuner, json_t *outcome)
{
	experiment_free(tuner->experiment);
	tuner->experiment = NULL;
	tuner->outcome = outcome;
}

static void abandon_session(struct live_tuner *tuner, const char *why)
{
	experiment_undo_all(tuner->experiment);
	if (tuner->trials)
		log_message("tune: %s, so its moves were taken back", why);
	end_session(tuner, reply_failure("%s; %s", why,
					 tuner->trials ? "its moves were taken back"
						       : "no task was moved"));
}

// Takes the side's placement.
static json_t *pack_side(const struct tune_samples *side)
{
	if (!side->placement)
		return NULL;
	json_t *samples = json_array();
	for (unsigned i = 0; i < COMPARISON_ROUNDS; i++)
		json_array_append_new(samples, json_real(side->samples[i]));
	return json_pack("{so so}", "placement", side->placement, "samples", samples);
}

static void finish_session(struct live_tuner *tuner)
{
	struct tune_samples before, after;
	const bool improved = experiment_result(tuner->experiment, &before, &after);
	json_t *result = json_pack("{s{sb so so*}}", "result", "improved", improved, "before",
				   pack_side(&before), "after", pack_side(&after));
	end_session(tuner, result);
	if (samples_median(&before) == 0) {
		json_decref(result);
		tuner->outcome =
			reply_failure("too little input came to measure; tune it under load");
	}
}

// Both the command and the run's own log get each line.
static void report(struct live_tuner *tuner, gale_buffer *words)
{
	log_message("tune: %s", gale_buffer_string(words));
	json_array_append_new(tuner->progress, lenient_string(gale_buffer_string(words)));
	words->size = 0;
}

static void advance_session(struct live_tuner *tuner)
{
	GALE_AUTO_BUFFER gale_buffer words = { 0 };
	const enum experiment_event event = experiment_tick(tuner->experiment, &words);
	if (event == EXPERIMENT_DISTURBED) {
		abandon_session(tuner, gale_buffer_string(&words));
		return;
	}
	if (words.size)
		report(tuner, &words);
	if (event == EXPERIMENT_WAITING)
		return;
	if (tuner->trials == MOST_TRIALS) {
		finish_session(tuner);
	} else if (experiment_is_ready(tuner->experiment)) {
		const bool trying = experiment_try(tuner->experiment, &words);
		report(tuner, &words);
		tuner->trials += trying;
		if (!trying)
			finish_session(tuner);
	}
}

static void tick(struct observer_extension *extension)
{
	struct live_tuner *tuner = (struct live_tuner *)extension;
	if (tuner->experiment && ++tuner->silent_ticks > MOST_SILENT_TICKS)
		abandon_session(tuner, "the command stopped answering");
	else if (tuner->experiment)
		advance_session(tuner);
	else if (tuner->pins_itself)
		auto_pin_tick(&tuner->auto_pin);
	else
		one_core_tick(&tuner->one_core, tuner->monitor);
}

static json_t *begin_session(struct live_tuner *tuner, const json_t *request)
{
	const int64_t sample_ns = integer_at(request, "sample_ns");
	if (sample_ns < TICK || sample_ns > LONGEST_SAMPLE)
		return reply_refusal("a running topology needs trials of 100ms to 1h");
	if (tuner->experiment)
		return reply_failure("another `gale tune` is at work on it");
	auto_pin_interrupt(&tuner->auto_pin);
	one_core_retire(&tuner->one_core);
	const struct experiment_settings settings = { text_is(request, "goal", "p999")
							      ? GOAL_P999
							      : GOAL_THROUGHPUT,
						      sample_ns / TICK, LEAST_GAIN };
	tuner->experiment = experiment_new(tuner->monitor, settings);
	tuner->trials = tuner->silent_ticks = 0;
	json_array_clear(tuner->progress);
	json_decref(tuner->outcome);
	tuner->outcome = NULL;
	return json_pack("{sI}", "session", ++tuner->session);
}

static json_t *answer(struct observer_extension *extension, const json_t *request)
{
	struct live_tuner *tuner = (struct live_tuner *)extension;
	if (!member(request, "session"))
		return begin_session(tuner, request);
	if (integer_at(request, "session") != tuner->session || !tuner->session)
		return reply_failure("another `gale tune` has taken over");
	tuner->silent_ticks = 0;
	if (tuner->experiment && json_is_true(member(request, "cancel")))
		abandon_session(tuner, "the command was interrupted");
	json_t *reply = json_pack("{so}", "progress", tuner->progress);
	tuner->progress = json_array();
	json_object_update(reply, tuner->outcome);
	return reply;
}

static void release(struct observer_extension *extension)
{
	struct live_tuner *tuner = (struct live_tuner *)extension;
	experiment_free(tuner->auto_pin.experiment);
	experiment_free(tuner->one_core.experiment);
	experiment_free(tuner->experiment);
	json_decref(tuner->progress);
	json_decref(tuner->outcome);
	free(tuner);
}

void live_tuner_attach(struct observer *observer, bool auto_pin)
{
	struct live_tuner *tuner = gale_alloc(1, sizeof(*tuner));
	tuner->extension = (struct observer_extension){ "tune", answer, tick, release };
	tuner->pins_itself = auto_pin;
	tuner->progress = json_array();
	tuner->monitor = tuner->auto_pin.monitor = observer_extend(observer, &tuner->extension);
}
