// SPDX-License-Identifier: BSD-3-Clause
// Which vector instructions the CPU has, and a table for vector loops.
#ifdef __x86_64__
#include <sys/platform/x86.h>
#endif

#include <gale/lanes.h>

static gale_simd level;

#ifdef __x86_64__
__attribute__((constructor)) static void find_level(void)
{
	if (!CPU_FEATURE_ACTIVE(AES) || !CPU_FEATURE_ACTIVE(AVX2) || !CPU_FEATURE_ACTIVE(BMI1) ||
	    !CPU_FEATURE_ACTIVE(BMI2))
		return;
	// Every CPU with these has AVX512VL too. glibc 2.36 would shift into a sign bit to test it.
	const bool wide = CPU_FEATURE_ACTIVE(AVX512F) && CPU_FEATURE_ACTIVE(AVX512BW) &&
			  CPU_FEATURE_ACTIVE(AVX512DQ) && CPU_FEATURE_ACTIVE(AVX512_VBMI) &&
			  CPU_FEATURE_ACTIVE(AVX512_VBMI2) && CPU_FEATURE_ACTIVE(VAES);
	level = wide ? GALE_SIMD_AVX512 : GALE_SIMD_AVX2;
}
#endif

gale_simd gale_simd_level(void)
{
	return level;
}

static gale_eight_places set_bits[256] __attribute__((aligned(sizeof(gale_eight_places))));
const gale_eight_places *const gale_set_bits = set_bits;

__attribute__((constructor)) static void list_set_bits(void)
{
	for (unsigned byte = 0; byte < GALE_COUNT(set_bits); byte++)
		for (unsigned bits = byte, i = 0; bits; bits &= bits - 1)
			set_bits[byte][i++] = (uint16_t)__builtin_ctz(bits);
}
