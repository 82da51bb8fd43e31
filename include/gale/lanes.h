// SPDX-License-Identifier: BSD-3-Clause
// Looking at sixteen bytes at once, with instructions that every x86-64 and arm64 CPU has, and
// asking whether this one has wider ones.
#pragma once

#include <gale/schema.h>

#if defined(__SSE2__)
#include <emmintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

// Each level includes those before it.
typedef enum {
	GALE_SIMD_BASE,
	GALE_SIMD_AVX2, // with AES and BMI2
	GALE_SIMD_AVX512, // with VAES and VBMI2; older CPUs lower their clock for 512 bits
} gale_simd;

// It follows glibc, so GLIBC_TUNABLES=glibc.cpu.hwcaps=-AVX512F or -AVX2 lowers it.
GALE_API gale_simd gale_simd_level(void);

// A function that has one of these may use that level's instructions.
#define GALE_WITH_AVX2 __attribute__((target("aes,avx2,bmi,bmi2")))
#define GALE_WITH_AVX512                                                                           \
	__attribute__((target("aes,avx2,bmi,bmi2,avx512f,avx512bw,avx512dq,avx512vl,avx512vbmi,"   \
			      "avx512vbmi2,vaes")))

// For each byte, the positions of its set bits, lowest first. With them, a mask becomes a list of
// indices without a branch.
typedef uint16_t gale_eight_places __attribute__((vector_size(16), aligned(2)));
GALE_API extern const gale_eight_places *const gale_set_bits;

// Comparing these gives a lane of all ones where the comparison holds.
typedef uint8_t gale_lanes __attribute__((vector_size(16)));

static inline gale_lanes gale_lanes_at(const char *text)
{
	gale_lanes lanes;
	memcpy(&lanes, text, sizeof lanes);
	return lanes;
}

// Packs the result of a comparison into one bit for each lane, with the first lane in bit 0.
static inline uint64_t gale_lane_bits(gale_lanes flags)
{
#if defined(__SSE2__)
	return (uint32_t)_mm_movemask_epi8((__m128i)flags);
#elif defined(__aarch64__)
	uint8x16_t bits =
		flags & (gale_lanes){ 1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64, 128 };
	return vaddv_u8(vget_low_u8(bits)) | (uint64_t)vaddv_u8(vget_high_u8(bits)) << 8;
#else
	uint64_t bits = 0;
	for (size_t i = 0; i < sizeof flags; i++)
		bits |= (uint64_t)(flags[i] & 1) << i;
	return bits;
#endif
}
