// SPDX-License-Identifier: BSD-3-Clause
// split: the words of a text, which are what lies between ASCII white space.
#include "carry.h"

#if defined(__SSE2__)
#include <emmintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

enum { WINDOW = 64 }; // bytes looked at in one go; a view's padding covers the last

typedef uint8_t lanes __attribute__((vector_size(16)));

struct options {
	struct carry_options carry;
};

struct state {
	struct carry carry;
	const gale_field *word;
};

// A bit for each lane that is all ones. Every CPU of these two families has the instructions.
static inline uint64_t lane_bits(lanes flags)
{
#if defined(__SSE2__)
	return (uint32_t)_mm_movemask_epi8((__m128i)flags);
#elif defined(__aarch64__)
	uint8x16_t bits =
		flags & (lanes){ 1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64, 128 };
	return vaddv_u8(vget_low_u8(bits)) | (uint64_t)vaddv_u8(vget_high_u8(bits)) << 8;
#else
	uint64_t bits = 0;
	for (size_t i = 0; i < sizeof flags; i++)
		bits |= (uint64_t)(flags[i] & 1) << i;
	return bits;
#endif
}

// A bit for each of the first `size` bytes of a window that is not a space, or \t to \r.
static inline uint64_t letter_bits(const char *text, size_t size)
{
	uint64_t spaces = size < WINDOW ? ~UINT64_C(0) << size : 0;
	for (size_t at = 0; at < WINDOW; at += sizeof(lanes)) {
		lanes bytes;
		memcpy(&bytes, text + at, sizeof bytes);
		spaces |= lane_bits((lanes)((bytes == ' ') | (bytes - '\t' <= '\r' - '\t'))) << at;
	}
	return ~spaces;
}

// `plain` is a constant, for rows that hold only the word.
static inline __attribute__((always_inline)) void split_text(const struct state *state,
							     gale_out *out, const char *row,
							     gale_anchor anchor, bool plain)
{
	gale_text text = carry_text(&state->carry, row);
	const char *unended = NULL; // the start of a word that runs on from the window before
	for (size_t at = 0; at < text.size || unended; at += WINDOW) {
		const char *window = text.data + at;
		uint64_t letters = letter_bits(window, text.size - at);
		uint64_t after_letters = letters << 1 | (unended != NULL);
		uint64_t starts = letters & ~after_letters, ends = ~letters & after_letters;
		for (; ends; ends &= ends - 1) {
			const char *start = unended;
			if (!start) {
				start = window + __builtin_ctzll(starts);
				starts &= starts - 1;
			}
			unended = NULL;
			gale_text word = { start,
					   (size_t)(window + __builtin_ctzll(ends) - start) };
			char *emitted = gale_emit(out, anchor);
			if (plain || !state->word->unused)
				*(gale_text *)(emitted + (plain ? 0 : state->word->offset)) = word;
			if (!plain)
				carry_copy(&state->carry, row, emitted);
		}
		if (starts)
			unended = window + __builtin_ctzll(starts);
	}
}

static unsigned execute(gale_task *task, const void *rows, unsigned count)
{
	const struct state *state = gale_state(task);
	bool plain = !state->carry.count && !state->word->unused && state->word->offset == 0;
	gale_out out = gale_out_begin(task, 0);
	unsigned i = 0;
	for (; i < count && !gale_out_blocked(&out); i++) {
		if (plain)
			split_text(state, &out, carry_row(&state->carry, rows, i), i, true);
		else
			split_text(state, &out, carry_row(&state->carry, rows, i), i, false);
	}
	gale_out_end(&out);
	return i;
}

static bool declare(gale_node *node, void *options)
{
	unsigned stream = gale_declare_stream(node, "default", NULL);
	gale_field word = { .name = "word", .kind = GALE_TEXT, .help = "one word of the text" };
	return gale_declare_field(node, stream, word) &&
	       carry_declare(node, &((struct options *)options)->carry, stream, true);
}

static bool prepare(gale_task *task)
{
	struct state *state = gale_state(task);
	carry_prepare(&state->carry, task, &((const struct options *)gale_options(task))->carry);
	state->word = gale_schema_find(gale_output(task, 0), "word");
	return true;
}

static const gale_option options[] = { CARRY_OPTIONS(struct options) };

GALE_BOLT(split, .help = "Emits each word of a text as the field word",
	  .traits = GALE_REPLICATED | GALE_UNORDERED | GALE_PADDED,
	  .options = GALE_OPTIONS(struct options, options), .state_size = sizeof(struct state),
	  .declare = declare, .prepare = prepare, .execute = execute, .migrate = migrate_nothing);
GALE_EXPORT(split_bolt)
