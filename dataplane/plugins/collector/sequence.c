// SPDX-License-Identifier: BSD-3-Clause
// Implements sequence.h. All arithmetic on numbers is modulo 2^32.
#include "sequence.h"

#include <string.h>

// RFC 7011 numbers a message by the data records before it. Some exporters leave options records
// out, some include the message's own records, and some count messages.
enum { SKIPS_OPTIONS = 1, INCLUDES_OWN = 2, COUNTS_MESSAGES = 4, STYLES };

enum {
	// A number that is smaller than the last, and yet this far ahead of it, did not wrap.
	LONGEST_WRAP = 1 << 20,
	LONGEST_DELAY_MS = 60000, // an uptime that goes back by more is that of a restart
	CLOCK_JITTER_MS = 2000, // most headers have whole seconds
	MESSAGES_TO_RETURN = 32,
};

struct number_range {
	uint32_t from, to;
};

static struct number_range range_of(const struct sequence_message *message, unsigned style)
{
	const uint32_t count = style == COUNTS_MESSAGES ? 1
			       : style & SKIPS_OPTIONS  ? message->count - message->options
							: message->count;
	const uint32_t from = message->number - (style & INCLUDES_OWN ? count : 0);
	return (struct number_range){ from, from + count };
}

// Keeps the style for as long as it explains the numbers, and for good once no other kind does.
static void learn_style(struct sequence *sequence, const struct sequence_message *message)
{
	unsigned fitting = 0;
	for (unsigned style = 0; style < STYLES; style++)
		if (range_of(&sequence->previous, style).to == range_of(message, style).from)
			fitting |= 1U << style;
	const unsigned same_kind = 3U << (sequence->style & ~SKIPS_OPTIONS);
	if (sequence->style_is_proven)
		fitting &= same_kind;
	if (fitting >> sequence->style & 1) {
		sequence->style_is_proven |= !(fitting & ~same_kind);
	} else if (fitting) {
		sequence->style = __builtin_ctz(fitting);
		sequence->expected = range_of(&sequence->previous, sequence->style).to;
	}
}

static void insert_hole(struct sequence *sequence, unsigned at, struct sequence_hole hole)
{
	memmove(sequence->holes + at + 1, sequence->holes + at,
		(sequence->hole_count++ - at) * sizeof hole);
	sequence->holes[at] = hole;
}

static void remove_hole(struct sequence *sequence, unsigned at)
{
	memmove(sequence->holes + at, sequence->holes + at + 1,
		(--sequence->hole_count - at) * sizeof *sequence->holes);
}

// A message of unknown length is taken to fill the rest of its hole.
static bool fill_hole(struct sequence *sequence, struct number_range range, bool uncounted)
{
	for (unsigned i = 0; i < sequence->hole_count; i++) {
		struct sequence_hole before = sequence->holes[i], after = before;
		if (range.from - before.from >= before.to - before.from)
			continue;
		remove_hole(sequence, i);
		before.to = range.from;
		after.from = range.to;
		if (!uncounted && (int32_t)(after.to - after.from) > 0)
			insert_hole(sequence, i, after);
		if (before.to != before.from)
			insert_hole(sequence, i, before);
		return true;
	}
	return false;
}

// A message that was only delayed has a lower number too, but it agrees on when the exporter
// started or, without an uptime, has an earlier time.
bool sequence_shows_restart(const struct sequence *sequence, const struct sequence_message *message)
{
	const struct sequence_message *previous = &sequence->previous;
	if (!sequence->started || message->number >= previous->number ||
	    message->number - previous->number <= LONGEST_WRAP)
		return false;
	const int32_t later = (int32_t)(message->boot - previous->boot);
	if (message->ipfix)
		return later >= CLOCK_JITTER_MS && !sequence->interleaved;
	return later >= CLOCK_JITTER_MS ||
	       (later <= -CLOCK_JITTER_MS &&
		(uint64_t)message->uptime + LONGEST_DELAY_MS < previous->uptime);
}

static enum sequence_event follow(struct sequence *sequence, const struct sequence_message *message,
				  struct number_range range)
{
	// An exporter that has restarted stays far below where it was.
	if (sequence->since_jump && (int32_t)(range.from - sequence->resumes) >= 0 &&
	    range.from != sequence->expected && range.from >= sequence->resumes) {
		sequence->expected = sequence->resumes;
		sequence->since_jump = 0;
		sequence->interleaved |= sequence->jumped_as_restart;
	}
	const int32_t ahead = (int32_t)(range.from - sequence->expected);
	if (ahead > LONGEST_WRAP && range.from < sequence->expected)
		return SEQUENCE_RESTART;
	if (ahead < 0) {
		if (!sequence->since_jump) {
			sequence->resumes = sequence->expected;
			sequence->jumped_as_restart = sequence_shows_restart(sequence, message);
		}
		sequence->since_jump = 1;
		return SEQUENCE_OUT_OF_ORDER;
	}
	if (ahead > 0)
		insert_hole(sequence, sequence->hole_count,
			    (struct sequence_hole){ sequence->expected, range.from,
						    sequence->previous.arrival, message->arrival });
	if (!sequence->since_jump || range.from == sequence->resumes) {
		sequence->since_jump = 0;
		return SEQUENCE_IN_ORDER;
	}
	sequence->since_jump = (sequence->since_jump + 1) % MESSAGES_TO_RETURN;
	return sequence->since_jump == 2 ? SEQUENCE_RESTART : SEQUENCE_IN_ORDER;
}

enum sequence_event sequence_see(struct sequence *sequence, const struct sequence_message *message)
{
	if (message->ipfix && sequence->expects && !message->uncounted)
		learn_style(sequence, message);
	const struct number_range range = range_of(message, sequence->style);
	const bool uncounted = message->uncounted && sequence->style != COUNTS_MESSAGES;
	enum sequence_event event = SEQUENCE_IN_ORDER;
	if (sequence->started && message->number < sequence->previous.number &&
	    (int32_t)(message->uptime - sequence->previous.uptime) < -LONGEST_DELAY_MS) {
		sequence->since_jump = 0;
		event = SEQUENCE_RESTART;
	} else if (range.from != sequence->expected && fill_hole(sequence, range, uncounted)) {
		return SEQUENCE_OUT_OF_ORDER;
	} else if (sequence->expects && !(uncounted && sequence->style & INCLUDES_OWN)) {
		event = follow(sequence, message, range);
	}
	const struct sequence_message *previous = &sequence->previous;
	sequence->stuck = message->number == previous->number &&
			  (sequence->stuck || (message->count > message->options &&
					       previous->count > previous->options));
	sequence->previous = *message;
	sequence->expected = range.to;
	sequence->started = true;
	sequence->expects = !uncounted;
	return event;
}

struct sequence_hole sequence_close_hole(struct sequence *sequence)
{
	const struct sequence_hole hole = sequence->holes[0];
	remove_hole(sequence, 0);
	return hole;
}

bool sequence_counts_messages(const struct sequence *sequence)
{
	return sequence->style == COUNTS_MESSAGES;
}
