// SPDX-License-Identifier: BSD-3-Clause
// split: the words of a text, which are what lies between ASCII white space.
// Branching on each word would mispredict most of them, so it first lists the places where words
// start and end, and then turns those into views. Each of these steps has a version for AVX-512.
#ifdef __x86_64__
#include <immintrin.h>
#endif

#include <gale/lanes.h>

#include "carry.h"

enum {
	WINDOW = GALE_VIEW_PADDING, // bytes looked at in one go
	STRETCH = 2048, // bytes whose edges are listed in one go
};

#define ALWAYS_INLINE inline __attribute__((always_inline))

// Where words start and end, in turn.
struct split_edges {
	uint16_t places[STRETCH + WINDOW];
	size_t words;
};

struct split_options {
	struct carry_options carry;
};

struct split_task {
	struct text_carry carry;
	const gale_field *word;
	bool plain; // a row is only its word
	bool joins; // besides, no tree needs to know which line a word came from
};

// A bit for each of the first `size` bytes of a window that is not a space, or \t to \r.
static inline uint64_t letter_bits(const char *text, size_t size)
{
	uint64_t spaces = size < WINDOW ? UINT64_MAX << size : 0;
	for (size_t at = 0; at < WINDOW; at += sizeof(gale_lanes)) {
		gale_lanes bytes = gale_lanes_at(text + at);
		spaces |=
			gale_lane_bits((gale_lanes)((bytes == ' ') | (bytes - '\t' <= '\r' - '\t')))
			<< at;
	}
	return ~spaces;
}

// Writes `base` plus the position of each set bit, and may write a window's worth after those.
static inline void list_places(uint16_t *places, uint64_t bits, uint16_t base)
{
	gale_eight_places bases = base + (gale_eight_places){ 0 };
	for (int byte = 0; byte < 8; byte++, bits >>= 8, bases += 8) {
		const gale_eight_places eight = gale_set_bits[bits & 0xff] + bases;
		memcpy(places, &eight, sizeof eight);
		places += __builtin_popcountll(bits & 0xff);
	}
}

static inline gale_text word_at(const char *text, const uint16_t *places)
{
	return (gale_text){ text + places[0], (size_t)places[1] - places[0] };
}

static inline void write_words(gale_text *words, const char *text, const uint16_t *places,
			       size_t count)
{
	typedef uint64_t two_words __attribute__((vector_size(2 * sizeof(gale_text))));
	const two_words base = { (uintptr_t)text, 0, (uintptr_t)text, 0 }, zero = { 0 };
	for (; count >= 2; count -= 2, words += 2, places += 4) {
		two_words bounds = { places[0], places[1], places[2], places[3] };
		two_words views = base + bounds - __builtin_shufflevector(zero, bounds, 0, 4, 2, 6);
		memcpy(words, &views, sizeof views);
	}
	if (count)
		*words = word_at(text, places);
}

#ifdef __x86_64__
// A look-up by a byte's low four bits gives the one kind of white space that it could be.
#define SPACES _mm_setr_epi8(' ', 0, 0, 0, 0, 0, 0, 0, 0, '\t', '\n', '\v', '\f', '\r', 0, 0)

GALE_WITH_AVX2 static inline uint64_t letter_bits_avx2(const char *text, size_t size)
{
	const __m256i kinds = _mm256_broadcastsi128_si256(SPACES);
	uint64_t spaces = size < WINDOW ? UINT64_MAX << size : 0;
	for (size_t at = 0; at < WINDOW; at += sizeof kinds) {
		const __m256i bytes = _mm256_loadu_si256((const __m256i_u *)(text + at));
		const __m256i same = _mm256_cmpeq_epi8(_mm256_shuffle_epi8(kinds, bytes), bytes);
		spaces |= (uint64_t)(uint32_t)_mm256_movemask_epi8(same) << at;
	}
	return ~spaces;
}

GALE_WITH_AVX512 static inline uint64_t letter_bits_avx512(const char *text, size_t size)
{
	const __m512i bytes = _mm512_loadu_si512(text);
	const uint64_t letters = _mm512_cmpneq_epi8_mask(
		_mm512_shuffle_epi8(_mm512_broadcast_i32x4(SPACES), bytes), bytes);
	return size < WINDOW ? _bzhi_u64(letters, size) : letters;
}

GALE_WITH_AVX512 static inline void list_places_avx512(uint16_t *places, uint64_t bits,
						       uint16_t base)
{
	typedef uint16_t many_places __attribute__((vector_size(sizeof(__m512i)), aligned(2)));
	const __m512i positions = _mm512_set1_epi64(0x0706050403020100) +
				  (__m512i){ 0, 1, 2, 3, 4, 5, 6, 7 } * 0x0808080808080808;
	const __m512i set = _mm512_maskz_compress_epi8(bits, positions);
	many_places *halves = (many_places *)places;
	halves[0] = (many_places)_mm512_cvtepu8_epi16(_mm512_castsi512_si256(set)) + base;
	if (__builtin_expect(__builtin_popcountll(bits) > WINDOW / 2, 0))
		halves[1] =
			(many_places)_mm512_cvtepu8_epi16(_mm512_extracti64x4_epi64(set, 1)) + base;
}

GALE_WITH_AVX512 static inline void write_words_avx512(gale_text *words, const char *text,
						       const uint16_t *places, size_t count)
{
	const __m512i base = _mm512_maskz_set1_epi64(0x55, (int64_t)(uintptr_t)text);
	for (; count >= 4; count -= 4, words += 4, places += 8) {
		const __m512i bounds = _mm512_cvtepu16_epi64(*(const __m128i_u *)places);
		_mm512_storeu_si512(words, base + bounds - _mm512_bslli_epi128(bounds, 8));
	}
	write_words(words, text, places, count);
}
#endif

// The steps that depend on the CPU. They are constants in each caller, and so are inlined.
struct split_steps {
	uint64_t (*letter_bits)(const char *text, size_t size);
	void (*list_places)(uint16_t *places, uint64_t bits, uint16_t base);
	void (*write_words)(gale_text *words, const char *text, const uint16_t *places,
			    size_t count);
};

// Finds the words that end in the text's first stretch, and returns how far they reach.
static ALWAYS_INLINE size_t find_edges(gale_text text, struct split_edges *edges,
				       struct split_steps steps)
{
	size_t windows = text.size < STRETCH ? text.size / WINDOW + 1 : STRETCH / WINDOW;
	uint64_t changes[STRETCH / WINDOW], in_word = 0;
	for (size_t i = 0; i < windows; i++) {
		uint64_t letters =
			steps.letter_bits(text.data + i * WINDOW, text.size - i * WINDOW);
		changes[i] = letters ^ (letters << 1 | in_word);
		in_word = letters >> (WINDOW - 1);
	}

	uint16_t *next = edges->places;
	for (size_t i = 0; i < windows; i++) {
		steps.list_places(next, changes[i], (uint16_t)(i * WINDOW));
		next += __builtin_popcountll(changes[i]);
	}
	edges->words = (size_t)(next - edges->places) / 2;
	return in_word ? next[-1] : text.size < STRETCH ? text.size : STRETCH;
}

static size_t first_word_size(gale_text text)
{
	for (size_t at = 0;; at += WINDOW) {
		uint64_t spaces = ~letter_bits(text.data + at, text.size - at);
		if (spaces)
			return at + (size_t)__builtin_ctzll(spaces);
	}
}

static void emit_word(const struct split_task *state, gale_out *out, const char *row,
		      gale_anchor anchor, gale_text word)
{
	char *emitted = gale_emit(out, anchor);
	if (!state->word->unused)
		*(gale_text *)(emitted + state->word->offset) = word;
	carry_copy(&state->carry, row, emitted);
}

static ALWAYS_INLINE void split_text(const struct split_task *state, gale_out *out, const char *row,
				     gale_anchor anchor, gale_text text, struct split_steps steps)
{
	struct split_edges edges;
	while (text.size) {
		size_t taken = find_edges(text, &edges, steps);
		if (!taken) {
			taken = first_word_size(text);
			emit_word(state, out, row, anchor, (gale_text){ text.data, taken });
		}
		for (size_t i = 0; !state->plain && i < edges.words; i++)
			emit_word(state, out, row, anchor,
				  word_at(text.data, edges.places + 2 * i));
		for (unsigned i = 0, count; state->plain && i < edges.words; i += count) {
			gale_text *words = gale_out_rows(out, &count);
			count = count < edges.words - i ? count : (unsigned)edges.words - i;
			steps.write_words(words, text.data, edges.places + 2 * i, count);
			gale_out_commit(out, anchor, count);
		}
		text = (gale_text){ text.data + taken, text.size - taken };
	}
}

// Lines that were cut from one buffer are split as one text, which fills the windows.
static gale_text join_lines(const struct text_carry *carry, const void *rows, unsigned *next,
			    unsigned count)
{
	gale_text text = carry_text(carry, carry_row(carry, rows, (*next)++));
	for (; *next < count && text.size && text.size < 2 * STRETCH; ++*next) {
		gale_text line = carry_text(carry, carry_row(carry, rows, *next));
		const char *end = text.data + text.size;
		if (line.data != end + 1 + (*end == '\r') || line.data[-1] != '\n')
			break;
		text.size = (size_t)(line.data - text.data) + line.size;
	}
	return text;
}

static ALWAYS_INLINE unsigned split_rows(gale_task *task, const void *rows, unsigned count,
					 struct split_steps steps)
{
	const struct split_task *state = gale_state(task);
	gale_out out = gale_out_begin(task, 0);
	unsigned next = 0;
	while (next < count && !gale_out_blocked(&out)) {
		unsigned first = next;
		gale_text text =
			join_lines(&state->carry, rows, &next, state->joins ? count : first + 1);
		split_text(state, &out, carry_row(&state->carry, rows, first), first, text, steps);
	}
	gale_out_end(&out);
	return next;
}

#ifdef __x86_64__
GALE_WITH_AVX2 __attribute__((flatten)) static unsigned
split_rows_avx2(gale_task *task, const void *rows, unsigned count)
{
	return split_rows(task, rows, count,
			  (struct split_steps){ letter_bits_avx2, list_places, write_words });
}

GALE_WITH_AVX512 __attribute__((flatten)) static unsigned
split_rows_avx512(gale_task *task, const void *rows, unsigned count)
{
	return split_rows(
		task, rows, count,
		(struct split_steps){ letter_bits_avx512, list_places_avx512, write_words_avx512 });
}
#endif

static unsigned execute(gale_task *task, const void *rows, unsigned count)
{
#ifdef __x86_64__
	if (gale_simd_level() == GALE_SIMD_AVX512)
		return split_rows_avx512(task, rows, count);
	if (gale_simd_level() == GALE_SIMD_AVX2)
		return split_rows_avx2(task, rows, count);
#endif
	return split_rows(task, rows, count,
			  (struct split_steps){ letter_bits, list_places, write_words });
}

static bool declare(gale_node *node, void *options)
{
	unsigned stream = gale_declare_stream(node, "default", NULL);
	gale_field word = { .name = "word", .kind = GALE_TEXT, .help = "one word of the text" };
	return gale_declare_field(node, stream, word) &&
	       carry_declare(node, &((struct split_options *)options)->carry, stream, true);
}

static bool prepare(gale_task *task)
{
	struct split_task *state = gale_state(task);
	gale_keep_nothing(task);
	carry_prepare(&state->carry, task,
		      &((const struct split_options *)gale_options(task))->carry);
	state->word = gale_schema_find(gale_output(task, 0), "word");
	state->plain = !state->word->unused && gale_output(task, 0)->size == sizeof(gale_text);
	state->joins = state->plain && !gale_is_tracked(task);
	return true;
}

static const gale_option options[] = { CARRY_OPTIONS(struct split_options) };

GALE_BOLT(split, .help = "Emits each word of a text as the field word",
	  .traits = GALE_REPLICATED | GALE_UNORDERED | GALE_PADDED,
	  .options = GALE_OPTIONS(struct split_options, options),
	  .state_size = sizeof(struct split_task), .declare = declare, .prepare = prepare,
	  .execute = execute);
GALE_EXPORT(split_bolt)
