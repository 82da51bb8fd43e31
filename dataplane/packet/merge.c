// SPDX-License-Identifier: BSD-3-Clause
// Merges captures by time, keeping each one's own order. A file is open only from its first time
// to its last, so a folder of rotated files costs no more than one of them.
#include <stdlib.h>
#include <sys/param.h>

#include <gale/value.h>

#include "dataplane/packet/inputs.h"
#include "dataplane/runtime/budget.h"

enum { FETCH_AHEAD = 4, SECOND_LINE = 64 };

static void count_progress(struct capture_inputs *inputs, struct capture_input *input)
{
	inputs->position += input->reader->position - input->reported;
	input->reported = input->reader->position;
}

static bool precedes(const struct capture_input *a, const struct capture_input *b)
{
	return a->due != b->due ? a->due < b->due : a < b;
}

static void sift_down(struct capture_inputs *inputs)
{
	struct capture_input **heap = inputs->heap, *moved = heap[0];
	size_t at = 0;
	for (size_t child; (child = 2 * at + 1) < inputs->heap_count; at = child) {
		child += child + 1 < inputs->heap_count && precedes(heap[child + 1], heap[child]);
		if (!precedes(heap[child], moved))
			break;
		heap[at] = heap[child];
	}
	heap[at] = moved;
}

static void push(struct capture_inputs *inputs, struct capture_input *input)
{
	size_t at = inputs->heap_count++;
	for (; at > 0 && precedes(input, inputs->heap[(at - 1) / 2]); at = (at - 1) / 2)
		inputs->heap[at] = inputs->heap[(at - 1) / 2];
	inputs->heap[at] = input;
}

// An open input has two slabs, of which a short file fills only a part.
static bool charge(struct capture_inputs *inputs, struct capture_input *input)
{
	gale_task *task = inputs->task;
	input->charged = 2 * (input->now->size + input->now->count * sizeof(gale_frame));
	budget_add_buffer(task->engine, input->charged);
	return !budget_is_exceeded(task->engine) ||
	       gale_abort(task,
			  "%zu captures overlap in time, and their buffers do not fit the memory "
			  "budget of %s; raise --memory",
			  inputs->heap_count, gale_human((double)gale_budget(task), "B").text);
}

void inputs_close(struct capture_inputs *inputs, struct capture_input *input)
{
	budget_remove_buffer(inputs->task->engine, input->charged);
	input->charged = 0;
	input_close(input);
}

static void add_mark(struct capture_inputs *inputs, const struct capture_input *input,
		     struct capture_mark mark)
{
	mark.input = input - inputs->items;
	if (inputs->makes_marks)
		gale_buffer_add(&inputs->marks, &mark, sizeof mark);
}

static struct capture_mark mark_of_open(const struct capture_input *input)
{
	return (struct capture_mark){ input->now->first + input->at,
				      input->now->start,
				      0,
				      input->due,
				      input->trusted,
				      input->dense_from,
				      input->strays,
				      true,
				      input->stepped_back,
				      input->jumps,
				      true };
}

// Returns true for a file that the last run read to its end, and that has not grown since.
static bool pass_over_finished(struct capture_inputs *inputs, const struct capture_input *input)
{
	const bool finished = input->resume.final_size && input->resume.final_size == input->size;
	inputs->position += finished ? input->size : 0;
	return finished;
}

// Finds the input's next frame; at its end, closes it and returns false.
static void report_end(struct capture_inputs *inputs, const struct capture_input *input)
{
	input_report(inputs->task, input->path, &input->reader->parser);
	inputs->dropped += capture_parser_dropped(&input->reader->parser);
}

static bool refill(struct capture_inputs *inputs, struct capture_input *input)
{
	if (input->at >= input->now->count) {
		const bool more = input_next_slab(input);
		count_progress(inputs, input);
		if (!more) {
			report_end(inputs, input);
			add_mark(inputs, input, capture_reader_mark(input->reader));
			inputs_close(inputs, input);
			return false;
		}
	}
	// The slabs of many files fit neither the cache nor the hardware prefetcher's streams.
	if (input->at + FETCH_AHEAD < input->now->count) {
		const gale_frame *soon = &input->now->frames[input->at + FETCH_AHEAD];
		__builtin_prefetch(soon->data + SECOND_LINE);
		__builtin_prefetch(soon->data);
		__builtin_prefetch(soon + FETCH_AHEAD);
	}
	input_set_due(input);
	return true;
}

// No input has a frame left from before the step, so those that have taken it go on from there.
static void step_back(struct capture_inputs *inputs)
{
	const size_t count = inputs->heap_count;
	inputs->heap_count = 0;
	for (size_t i = 0; i < count; i++) {
		struct capture_input *input = inputs->heap[i];
		if (input->stepped_back)
			input->due = input->trusted;
		input->stepped_back = false;
		push(inputs, input);
	}
}

// Opens an input at its next frame. Returns false if it has none.
static bool begin(struct capture_inputs *inputs, struct capture_input *input)
{
	const struct capture_mark *mark = &input->resume;
	if (pass_over_finished(inputs, input))
		return false;
	input_open(input, inputs->io);
	if (input->pipe)
		input_examine_start(input);
	if (mark->used) { // what was found out about its start no longer applies
		input->strays = 0;
		input->jumps = false;
	}
	if (!refill(inputs, input))
		return false;
	if (mark->has_due) {
		input->due = mark->due;
		input->trusted = mark->trusted;
		input->dense_from = mark->dense_from;
		input->strays = mark->strays;
		input->stepped_back = mark->stepped_back;
		input->jumps = mark->jumps;
	}
	return true;
}

// The input whose frame comes next, or NULL.
static struct capture_input *first_due(struct capture_inputs *inputs)
{
	while (inputs->opened < inputs->count &&
	       (!inputs->heap_count || inputs->opened < inputs->resumed ||
		inputs->items[inputs->opened].due <= inputs->heap[0]->due)) {
		struct capture_input *input = &inputs->items[inputs->opened++];
		if (!begin(inputs, input))
			continue;
		push(inputs, input);
		if (!charge(inputs, input))
			return NULL;
	}
	if (!inputs->heap_count)
		return NULL;
	if (inputs->heap[0]->stepped_back)
		step_back(inputs);
	return inputs->heap[0];
}

// Whether all of the input's slab comes before any frame of another. A slab with a jump goes frame
// by frame, since the jump decides when the later frames are due.
static bool leads_alone(const struct capture_inputs *inputs, const struct capture_input *input)
{
	if (inputs->heap_count > 1 || input->at > 0)
		return false;
	if (inputs->opened == inputs->count)
		return true;
	const int64_t other = inputs->items[inputs->opened].due;
	int64_t previous = input->now->frames->time;
	for (uint32_t at = 0; at < input->now->count; at++) {
		const int64_t time = input->now->frames[at].time;
		if (time >= other || (uint64_t)llabs(time - previous) > input->far)
			return false;
		previous = time;
	}
	return !input->jumps;
}

// A pipe's frames are passed on as they come, without looking ahead.
static bool read_only_input(struct capture_inputs *inputs, struct slab *slab)
{
	struct capture_input *input = inputs->items;
	if (inputs->opened++ == 0 && !pass_over_finished(inputs, input)) {
		input->reader = capture_reader_open(input->path, inputs->io);
		capture_reader_resume(input->reader, &input->resume);
	}
	if (!input->reader)
		return false;
	const bool more = capture_reader_next(input->reader, slab);
	count_progress(inputs, input);
	add_mark(inputs, input, capture_reader_mark(input->reader));
	if (!more)
		report_end(inputs, input);
	return more;
}

static bool read_merged(struct capture_inputs *inputs, struct slab *slab)
{
	for (struct capture_input *input; (input = first_due(inputs));) {
		bool whole = leads_alone(inputs, input);
		if (whole && slab->count)
			break;
		if (whole) {
			struct slab empty = *slab;
			*slab = *input->now;
			*input->now = empty;
			input->trusted = slab->frames[slab->count - 1].time;
			input->jumps = true;
		} else if (slab_append(slab, &input->now->frames[input->at])) {
			input->at++;
		} else {
			break;
		}
		if (!refill(inputs, input))
			inputs->heap[0] = inputs->heap[--inputs->heap_count];
		sift_down(inputs);
		if (whole)
			break;
	}
	for (size_t i = 0; inputs->makes_marks && i < inputs->heap_count; i++)
		add_mark(inputs, inputs->heap[i], mark_of_open(inputs->heap[i]));
	return slab->count > 0;
}

bool inputs_read(struct capture_inputs *inputs, struct slab *slab)
{
	slab_clear(slab);
	inputs->marks.size = 0;
	const bool more =
		inputs->count == 1 ? read_only_input(inputs, slab) : read_merged(inputs, slab);
	const gale_buffer spare = slab->marks;
	slab->marks = inputs->marks;
	inputs->marks = spare;
	return more;
}
