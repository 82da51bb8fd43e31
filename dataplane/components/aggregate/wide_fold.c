// SPDX-License-Identifier: BSD-3-Clause
// Chooses the four accumulators, and folds rows into them as fold_numbers would into each.
#include <sys/param.h>
#ifdef __x86_64__
#include <immintrin.h>
#endif

#include <gale/lanes.h>

#include "layout.h"

// Values are widened with zeros, and sums are checked as unsigned.
static bool can_be_wide(const struct accumulator *acc, bool partial)
{
	if (acc->type == ACC_SUM)
		return !kind_is_signed(acc->kind);
	return acc_is_word(acc) && (partial || (acc->kind != GALE_I32 && acc->kind != GALE_DOUBLE));
}

static size_t input_size(const struct accumulator *acc, bool partial)
{
	return partial ? sizeof(uint64_t) : acc->type == ACC_COUNT ? 0 : gale_kind_size(acc->kind);
}

// One loop updates both accumulators of a fused pair, so both must be left to it, or neither.
static bool parts_a_pair(const struct aggregate_plan *plan, unsigned first)
{
	for (unsigned i = 0; i < plan->acc_count; i++) {
		const struct accumulator *other = plan->accs[i].fused;
		if (other && (i - first < WIDE_ACCUMULATORS) !=
				     ((unsigned)(other - plan->accs) - first < WIDE_ACCUMULATORS))
			return true;
	}
	return false;
}

static bool plan_from(struct wide_fold *wide, const struct aggregate_plan *plan,
		      const struct row_layout *from, unsigned first)
{
	const bool partial = from->form == PARTIAL_ROWS;
	const struct accumulator *accs = plan->accs + first;
	const uint32_t *inputs = from->values + first;
	*wide = (struct wide_fold){ first, first + WIDE_ACCUMULATORS, accs[0].offset,
				    from->stride - WIDE_BYTES };
	for (unsigned i = 0; i < WIDE_ACCUMULATORS; i++) {
		if (!can_be_wide(&accs[i], partial) ||
		    accs[i].offset != wide->in_state + i * sizeof(uint64_t))
			return false;
		if (input_size(&accs[i], partial))
			wide->in_row = MIN(wide->in_row, inputs[i]);
	}
	for (unsigned i = 0; i < WIDE_ACCUMULATORS; i++) {
		const enum acc_type type = accs[i].type;
		const size_t size = input_size(&accs[i], partial);
		if (size && inputs[i] - wide->in_row + size > WIDE_BYTES)
			return false;
		for (size_t byte = 0, to = i * sizeof(uint64_t); byte < size; byte++, to++) {
			wide->sources[to] = (uint8_t)(inputs[i] - wide->in_row + byte);
			wide->copied |= UINT32_C(1) << to;
		}
		wide->sums |= (type == ACC_COUNT || type == ACC_SUM) << i;
		wide->ors |= (type == ACC_OR) << i;
		if (!partial && (type == ACC_LEAST || type == ACC_GREATEST))
			wide->flips[i] = acc_flip(&accs[i]);
		else if (!partial && type == ACC_COUNT)
			wide->flips[i] = 1;
	}
	return partial || !parts_a_pair(plan, first);
}

struct wide_fold wide_fold_plan(const struct aggregate_plan *plan, const struct row_layout *from)
{
	const bool possible = gale_simd_level() >= GALE_SIMD_AVX512 && from->form != RESULT_ROWS &&
			      from->stride >= WIDE_BYTES;
	struct wide_fold wide;
	for (unsigned first = 0; possible && first + WIDE_ACCUMULATORS <= plan->acc_count; first++)
		if (plan_from(&wide, plan, from, first))
			return wide;
	return (struct wide_fold){ 0 };
}

#ifdef __x86_64__
GALE_WITH_AVX512 unsigned wide_fold_rows(const struct wide_fold *wide, const char *rows,
					 size_t stride, void *const *states, unsigned count)
{
	const __m256i sources = *(const __m256i_u *)wide->sources,
		      flips = *(const __m256i_u *)wide->flips;
	const __mmask32 copied = wide->copied;
	const __mmask8 sums = wide->sums, ors = wide->ors;
	const size_t in_state = wide->in_state;
	__m256i fell = { 0 }; // not zero for a sum that has wrapped
	rows += wide->in_row;
#pragma GCC unroll 4
	for (size_t i = 0; i < count; i++, rows += stride) {
		__m256i_u *words = (__m256i_u *)((char *)states[i] + in_state);
		const __m256i values =
			_mm256_maskz_permutexvar_epi8(copied, sources, *(const __m256i_u *)rows) ^
			flips;
		const __m256i old = *words;
		const __m256i others =
			_mm256_mask_or_epi64(_mm256_max_epu64(old, values), ors, old, values);
		const __m256i new = *words = _mm256_mask_add_epi64(others, sums, old, values);
		fell |= _mm256_max_epu64(old, new) ^ new;
	}
	return _mm256_test_epi64_mask(fell, fell);
}
#endif
