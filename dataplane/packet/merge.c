// SPDX-License-Identifier: BSD-3-Clause
// Merges captures by time, keeping each one's own order. A file is open only from its first time
// to its last, so a folder of rotated files costs no more than one of them.
#include <stdlib.h>
#include <sys/param.h>

#include "dataplane/packet/inputs.h"

enum { FETCH_AHEAD = 4, CACHE_LINE = 64 };

static bool read_slab(struct capture_inputs *inputs, struct capture_input *input, struct slab *slab)
{
	bool more = capture_reader_next(input->reader, slab);
	inputs->position += input->reader->position - input->reported;
	input->reported = input->reader->position;
	return more;
}

void input_close(struct capture_input *input)
{
	capture_reader_close(input->reader);
	slab_free(input->now);
	slab_free(input->ahead);
	input->reader = NULL;
	input->now = input->ahead = NULL;
}

// A frame is due no later than the one after it. Otherwise one frame with a time far in the future
// would hold up the rest of its file.
static int64_t due(const struct capture_input *input, uint32_t at)
{
	const gale_frame *frame = &input->now->frames[at], *after = frame + 1;
	if (at + 1 == input->now->count)
		after = input->ahead->count ? input->ahead->frames : frame;
	return MIN(frame->time, after->time);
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

// Finds the input's next frame; at its end, closes it and returns false.
static bool refill(struct capture_inputs *inputs, struct capture_input *input)
{
	if (input->at >= input->now->count) {
		struct slab *spent = input->now;
		input->now = input->ahead;
		input->ahead = spent;
		input->at = 0;
		if (!input->now->count) {
			input_report(inputs->task, input->path, &input->reader->parser);
			input_close(input);
			return false;
		}
		read_slab(inputs, input, input->ahead);
	}
	// The slabs of many files fit neither the cache nor the hardware prefetcher's streams.
	if (input->at + FETCH_AHEAD < input->now->count) {
		const gale_frame *soon = &input->now->frames[input->at + FETCH_AHEAD];
		__builtin_prefetch(soon->data + CACHE_LINE);
		__builtin_prefetch(soon->data);
		__builtin_prefetch(soon + FETCH_AHEAD);
	}
	input->due = due(input, input->at);
	return true;
}

// The input whose frame comes next, or NULL.
static struct capture_input *first_due(struct capture_inputs *inputs)
{
	while (inputs->opened < inputs->count &&
	       (!inputs->heap_count || inputs->items[inputs->opened].due <= inputs->heap[0]->due)) {
		struct capture_input *input = &inputs->items[inputs->opened++];
		input->reader = capture_reader_open(input->path, inputs->io);
		input->now = slab_new();
		input->ahead = slab_new();
		read_slab(inputs, input, input->ahead);
		if (refill(inputs, input))
			push(inputs, input);
	}
	return inputs->heap_count ? inputs->heap[0] : NULL;
}

// Whether all of the input's slab comes before any frame of another.
static bool leads_alone(const struct capture_inputs *inputs, const struct capture_input *input)
{
	if (inputs->heap_count > 1 || input->at > 0)
		return false;
	for (uint32_t at = 0; inputs->opened < inputs->count && at < input->now->count; at++)
		if (due(input, at) >= inputs->items[inputs->opened].due)
			return false;
	return true;
}

// A pipe's frames are passed on as they come, without looking ahead.
static bool read_only_input(struct capture_inputs *inputs, struct slab *slab)
{
	struct capture_input *input = inputs->items;
	if (inputs->opened++ == 0)
		input->reader = capture_reader_open(input->path, inputs->io);
	if (read_slab(inputs, input, slab))
		return true;
	input_report(inputs->task, input->path, &input->reader->parser);
	return false;
}

bool inputs_read(struct capture_inputs *inputs, struct slab *slab)
{
	if (inputs->count == 1)
		return read_only_input(inputs, slab);
	slab->size = slab->count = 0;
	for (struct capture_input *input; (input = first_due(inputs));) {
		bool whole = leads_alone(inputs, input);
		if (whole && slab->count)
			break;
		if (whole) {
			struct slab empty = *slab;
			*slab = *input->now;
			*input->now = empty;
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
	return slab->count > 0;
}
