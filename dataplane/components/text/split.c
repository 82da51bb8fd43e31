// SPDX-License-Identifier: BSD-3-Clause
// split: the words of a text, which are what lies between ASCII white space.
#include "carry.h"

#if defined(__SSE2__)
#include <emmintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

enum {
	WINDOW = 64, // bytes looked at in one go; a view's padding covers the last
	JOINED_MAX = 4096,
	WORDS_A_STEP = 11,
	WORDS_A_WINDOW = 3 * WORDS_A_STEP,
};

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

static inline size_t lowest_bit(uint64_t bits)
{
	int zeros = bits ? __builtin_ctzll(bits) : 64; // one instruction, where there is BMI
	return (size_t)zeros;
}

// Stopping at the last word would mispredict a branch in every window, so it writes
// a fixed number, of which some are rubbish, and goes on only if there are more.
static inline unsigned write_words(const char *window, uint64_t starts, uint64_t ends,
				   gale_text *words)
{
	unsigned count = (unsigned)__builtin_popcountll(ends), done = 0;
	do {
#pragma GCC unroll 16
		for (unsigned i = 0; i < WORDS_A_STEP;
		     i++, starts &= starts - 1, ends &= ends - 1) {
			size_t start = lowest_bit(starts);
			words[done + i] = (gale_text){ window + start, lowest_bit(ends) - start };
		}
		done += WORDS_A_STEP;
	} while (done < count);
	return count;
}

// Writes the words that end in the first window of `rest`, and takes them off it.
static inline unsigned split_window(gale_text *rest, gale_text *words)
{
	const char *window = rest->data;
	uint64_t letters = letter_bits(window, rest->size);
	unsigned count =
		write_words(window, letters & ~(letters << 1), ~letters & letters << 1, words);
	// The next window starts at the word that this one cuts off.
	size_t taken = ~letters ? WINDOW - (unsigned)__builtin_clzll(~letters) : 0;
	if (__builtin_expect(!taken, 0)) {
		do
			taken += WINDOW;
		while (!~(letters = letter_bits(window + taken, rest->size - taken)));
		taken += (unsigned)__builtin_ctzll(~letters);
		words[count++] = (gale_text){ window, taken };
	}
	taken = taken < rest->size ? taken : rest->size;
	*rest = (gale_text){ window + taken, rest->size - taken };
	return count;
}

static void split_text(const struct state *state, gale_out *out, const char *row,
		       gale_anchor anchor)
{
	gale_text text = carry_text(&state->carry, row), words[WORDS_A_WINDOW];
	while (text.size) {
		unsigned count = split_window(&text, words);
		for (unsigned i = 0; i < count; i++) {
			char *emitted = gale_emit(out, anchor);
			if (!state->word->unused)
				*(gale_text *)(emitted + state->word->offset) = words[i];
			carry_copy(&state->carry, row, emitted);
		}
	}
}

// Where a row is only its word and has no tree, the words go straight into the batch.
static inline void split_text_in_place(gale_out *out, gale_text text)
{
	while (text.size) {
		if (out->capacity - out->count < WORDS_A_WINDOW)
			gale_out_end(out);
		unsigned room;
		gale_text *words = gale_out_rows(out, &room);
		unsigned count = split_window(&text, words);
		out->count += count;
	}
}

// Lines that were cut from one buffer are split as one text, which fills the windows.
static gale_text join_lines(const struct carry *carry, const void *rows, unsigned *next,
			    unsigned count)
{
	gale_text text = carry_text(carry, carry_row(carry, rows, (*next)++));
	for (; *next < count && text.size && text.size < JOINED_MAX; ++*next) {
		gale_text line = carry_text(carry, carry_row(carry, rows, *next));
		const char *end = text.data + text.size;
		if (line.data != end + 1 + (*end == '\r') || line.data[-1] != '\n')
			break;
		text.size = (size_t)(line.data - text.data) + line.size;
	}
	return text;
}

static inline unsigned split_plainly(gale_task *task, const void *rows, unsigned count)
{
	const struct carry *carry = &((const struct state *)gale_state(task))->carry;
	gale_out out = gale_out_begin(task, 0);
	unsigned i = 0;
	while (i < count && !gale_out_blocked(&out))
		split_text_in_place(&out, join_lines(carry, rows, &i, count));
	gale_out_end(&out);
	return i;
}

#ifdef __x86_64__
// The same code takes half the instructions with these.
__attribute__((target("avx2,bmi,bmi2"), flatten)) static unsigned
split_plainly_avx2(gale_task *task, const void *rows, unsigned count)
{
	return split_plainly(task, rows, count);
}
#endif

static unsigned execute(gale_task *task, const void *rows, unsigned count)
{
	const struct state *state = gale_state(task);
	gale_out out = gale_out_begin(task, 0);
	if (!state->word->unused && out.row_size == sizeof(gale_text) &&
	    out.capacity >= WORDS_A_WINDOW && !gale_is_tracked(task)) {
#ifdef __x86_64__
		if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2"))
			return split_plainly_avx2(task, rows, count);
#endif
		return split_plainly(task, rows, count);
	}
	unsigned i = 0;
	for (; i < count && !gale_out_blocked(&out); i++)
		split_text(state, &out, carry_row(&state->carry, rows, i), i);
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
