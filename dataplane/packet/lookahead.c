// SPDX-License-Identifier: BSD-3-Clause
// Reads ahead in a capture, to tell stray stamps from steps and from sparse input.
#include "dataplane/packet/lookahead.h"

#include <stdlib.h>
#include <sys/param.h>

#include <gale/deal.h>
#include <gale/memory.h>

// Sparse input on a pipe would take hours to fill the look-ahead.
enum { PIPE_JUMPS = 2 };

void input_open(struct capture_input *input, gale_io *io)
{
	input->reader = capture_reader_open(input->path, io);
	capture_reader_resume(input->reader, &input->resume);
	input->now = slab_new();
	input->at = 0;
}

void input_close(struct capture_input *input)
{
	capture_reader_close(input->reader);
	slab_free(input->now);
	slab_free(input->spare);
	while (input->ahead_count)
		slab_free(input->ahead[--input->ahead_count]);
	free(input->ahead);
	input->reader = NULL;
	input->now = input->spare = NULL;
	input->ahead = NULL;
}

static bool read_ahead(struct capture_input *input)
{
	input->spare = input->spare ?: slab_new();
	if (!capture_reader_next(input->reader, input->spare))
		return false;
	GALE_APPEND(input->ahead, input->ahead_count, input->spare);
	input->spare = NULL;
	return true;
}

bool input_next_slab(struct capture_input *input)
{
	if (!input->ahead_count && !read_ahead(input))
		return false;
	slab_free(input->spare);
	input->spare = input->now;
	input->now = input->ahead[0];
	input->at = 0;
	memmove(input->ahead, input->ahead + 1, --input->ahead_count * sizeof(struct slab *));
	return true;
}

// Returns the frame that is so many after the one at `at`, or NULL at the end.
static const gale_frame *peek_frame(struct capture_input *input, uint32_t distance)
{
	const struct slab *slab = input->now;
	distance += input->at;
	for (size_t i = 0; distance >= slab->count; slab = input->ahead[i++]) {
		distance -= slab->count;
		if (i == input->ahead_count && !read_ahead(input))
			return NULL;
	}
	return &slab->frames[distance];
}

static bool peek(struct capture_input *input, uint32_t distance, int64_t *time)
{
	const gale_frame *frame = peek_frame(input, distance);
	if (frame)
		*time = frame->time;
	return frame;
}

void input_identify(struct capture_input *input)
{
	enum { HASHED_BYTES = 128, ODD_FACTOR = 0x5bd1e995 };
	uint64_t hash = 0;
	for (const gale_frame *frame;
	     input->head_frames < HEAD_FRAMES && (frame = peek_frame(input, input->head_frames));) {
		hash = (hash * ODD_FACTOR + (uint64_t)frame->time) * ODD_FACTOR + frame->wire +
		       gale_stable_hash(frame->data, MIN(frame->captured, HASHED_BYTES));
		input->heads[input->head_frames++] = hash;
	}
}

// Successive stamps that agree with one another.
struct stamp_run {
	int64_t first, last;
	uint32_t count;
	uint32_t jumps; // between the runs so far
};

// Returns true once the run is long enough to be believed.
static bool extend_run(struct stamp_run *run, int64_t time, uint64_t far)
{
	if (!run->count || is_far(time, run->last, far))
		*run = (struct stamp_run){ .first = time, .jumps = run->jumps + (run->count > 0) };
	run->last = time;
	return ++run->count >= GALE_STEP_STAMPS || llabs(time - run->first) >= GALE_STEP_SPAN;
}

static bool may_look_further(const struct capture_input *input, const struct stamp_run *run)
{
	return !input->pipe || run->jumps < PIPE_JUMPS;
}

// The frame at `at` has jumped to `first`. Returns after how many frames the stamps come back, or 0
// if they do not do so soon. In sparse input they may come back to a time well after the trusted
// one, but a stamp far before that is another stray.
static uint32_t count_strays(struct capture_input *input, int64_t first)
{
	const bool ahead = first > input->trusted;
	const int64_t floor = ahead ? MAX(input->trusted, input->dense_from) : input->trusted;
	struct stamp_run run = { 0 };
	int64_t time;
	for (uint32_t i = 0; i < GALE_STEP_STAMPS && peek(input, i, &time); i++) {
		if (!is_far_behind(time, floor, input->far) &&
		    (!ahead || is_far_behind(time, first, input->far)))
			return i;
		if (extend_run(&run, time, input->far) || !may_look_further(input, &run))
			break;
	}
	return 0;
}

// Returns false if the frame at `at` is due at its own time after all.
static bool examine_jump(struct capture_input *input, int64_t time)
{
	const uint32_t strays = count_strays(input, time);
	if (strays) {
		input->strays = strays - 1;
		input->due = input->trusted;
		return true;
	}
	if (time > input->trusted)
		return false;
	// Captures from one machine step back together. The others get a moment to come to the
	// step, so that the merged sequence takes it only once.
	input->stepped_back = true;
	input->due = input->trusted + GALE_STEP_SPAN;
	input->trusted = time;
	input->dense_from = 0;
	return true;
}

void input_examine(struct capture_input *input)
{
	const int64_t time = input->now->frames[input->at].time;
	if (input->strays) {
		input->strays--;
		return;
	}
	if (input->jumps && is_far(time, input->trusted, input->far) && examine_jump(input, time))
		return;
	int64_t next = time;
	peek(input, 1, &next);
	input->trusted = time;
	input->jumps = is_far(next, time, input->far);
	// As for the clock, one stamp that is a little ahead of the next one moves nothing.
	input->due = input->jumps ? time : MIN(time, next);
}

static int by_time(const void *left, const void *right)
{
	const int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
	return (a > b) - (a < b);
}

// The time at which the file really is at its start: that of the first long run of stamps or, if
// there is none, the median.
static int64_t typical_start(struct capture_input *input)
{
	int64_t times[2 * GALE_STEP_STAMPS];
	struct stamp_run run = { 0 };
	uint32_t count = 0;
	while (count < GALE_COUNT(times) && may_look_further(input, &run) &&
	       peek(input, count, &times[count]))
		if (extend_run(&run, times[count++], input->far))
			return input->dense_from = run.first;
	if (count == 0)
		return 0;
	qsort(times, count, sizeof *times, by_time);
	const int64_t median = times[(count - 1) / 2];
	if (!is_far(median, times[count * 3 / 4], input->far))
		input->dense_from = median;
	return median;
}

void input_examine_start(struct capture_input *input)
{
	const int64_t typical = typical_start(input);
	int64_t time = 0;
	while (peek(input, input->strays, &time) && is_far_behind(typical, time, input->far))
		input->strays++;
	int64_t next = time;
	peek(input, input->strays + 1, &next);
	input->due = input->trusted = is_far(next, time, input->far) ? time : MIN(time, next);
	input->jumps = true;
}
