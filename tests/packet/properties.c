// SPDX-License-Identifier: BSD-3-Clause
// Seeded damage to good frames and captures.
#include <criterion/criterion.h>

#include "dataplane/packet/chunk.h"
#include "tests/packet/checks.h"
#include <gale/pcap.h>

#define MACS "\2\0\0\0\0\2\2\0\0\0\0\1"
#define IPV4(length, proto) "\x45\0\0" length "\0\0\0\0\x40" proto "\0\0\x0a\0\0\1\x0a\0\0\2"
#define ADDRESS6 "\x20\1\x0d\xb8\0\0\0\0\0\0\0\0\0\0\0\1"
#define IPV6(length, next) "\x60\0\0\0\0" length next "\x40" ADDRESS6 ADDRESS6
#define UDP(dport) "\x30\x39" dport "\0\x08\0\0"
#define PLAIN IPV4("\x1c", "\x11") UDP("\0\x35")
#define SAMPLE(bytes)                                                                              \
	{                                                                                          \
		(const uint8_t *)(bytes), sizeof(bytes) - 1                                        \
	}

static const gale_bytes samples[] = {
	SAMPLE(MACS "\x08\0" PLAIN),
	SAMPLE(MACS "\x81\0\0\5\x86\xdd" IPV6("\x08", "\x11") UDP("\0\x35")),
	SAMPLE(MACS "\x86\xdd" IPV6("\x10", "\x2c") "\x11\0\0\1\0\0\0\7" UDP("\0\x35")),
	SAMPLE(MACS "\x88\x47\0\1\1\x40" IPV4("\x34", "\x2f") "\0\0\x08\0" PLAIN),
	SAMPLE(MACS "\x08\0" IPV4("\x4e", "\x11") UDP("\x12\xb5") "\x08\0\0\0\0\0\7\0" MACS
								  "\x08\0" PLAIN),
};

static size_t below(unsigned *seed, size_t limit)
{
	return (size_t)rand_r(seed) % limit;
}

static void damage(uint8_t *bytes, size_t size, unsigned *seed)
{
	for (size_t count = below(seed, 3); size && count > 0; count--)
		bytes[below(seed, size)] = below(seed, 2) ? below(seed, 256) : 0;
}

Test(packet, damaged_frames_decode_soundly)
{
	unsigned seed = 1, common = 0;
	for (unsigned round = 0; round < 200000; round++) {
		const gale_bytes sample = samples[round % GALE_COUNT(samples)];
		// Of the exact size, so that a sanitizer sees any read beyond it.
		size_t size = below(&seed, 2) ? sample.size : 1 + below(&seed, sample.size);
		uint8_t *bytes = memcpy(malloc(size), sample.data, size);
		damage(bytes, size, &seed);
		const gale_frame frame = { bytes, 0, size, below(&seed, 2000) };
		if (!decodes_soundly(&frame))
			cr_assert_fail("in round %u", round);
		common += gale_decode_common(&frame, false, &(gale_packet){ 0 });
		free(bytes);
	}
	cr_assert_gt(common, 20000);
}

Test(packet, captures_read_alike_wherever_they_are_cut)
{
	enum { FRAMES = 20 };
	unsigned seed = 2;
	for (unsigned round = 0; round < 600; round++) {
		char file[4096], *end;
		const bool pcapng = round % 2;
		end = pcapng ? gale_pcapng_interface(gale_pcapng_section(file), 1, 0)
			     : gale_pcap_header(file, 1, 0);
		for (unsigned i = 0; i < FRAMES; i++) {
			const gale_bytes sample = samples[i % GALE_COUNT(samples)];
			end = gale_pcap_record(
				end, pcapng,
				&(gale_frame){ sample.data, i, below(&seed, sample.size), 999 });
		}
		uint8_t *bytes = (uint8_t *)file;
		const size_t size = end - file, piece = 1 + below(&seed, 150);
		const struct reading intact = read_in_pieces(bytes, size, piece);
		cr_assert(intact.packets == FRAMES && intact.state == CAPTURE_GOOD);
		const struct reading cut = read_in_pieces(bytes, size - 1, piece);
		cr_assert(cut.packets == FRAMES - 1 && cut.state == CAPTURE_BROKEN);
		damage(bytes, size, &seed);
		cr_assert(reads_alike(bytes, size, piece), "in round %u", round);
	}
}

// Mostly none or a small one, but also up to and just past the lateness and the far limit.
static int64_t random_step(unsigned *seed)
{
	static const int64_t steps[] = { GALE_SECOND,
					 GALE_SECOND + 1,
					 GALE_FAR_STAMP / 2,
					 GALE_FAR_STAMP + GALE_SECOND,
					 GALE_FAR_STAMP + GALE_SECOND + 1,
					 100 * GALE_FAR_STAMP };
	return below(seed, 8) ? (int64_t)below(seed, 3) * 100 * GALE_MILLISECOND
			      : steps[below(seed, GALE_COUNT(steps))];
}

Test(packet, ascending_stamps_move_the_clock_as_any_others_do)
{
	unsigned seed = 3, on_time = 0, steps_back = 0;
	gale_event_clock clock = gale_event_clock_new(GALE_SECOND), expected_clock = clock;
	int64_t time = 1700000000 * GALE_SECOND;
	for (unsigned round = 0; round < 100000; round++) {
		gale_frame frames[8];
		const uint32_t count = below(&seed, GALE_COUNT(frames) + 1);
		time -= random_step(&seed);
		for (uint32_t i = 0; i < count; i++)
			frames[i] = (gale_frame){ .time = time += i ? random_step(&seed) : 0 };
		const gale_chunk chunk = chunk_make_ascending(frames, count, &clock);
		const gale_chunk expected = chunk_make(frames, count, 0, &expected_clock);
		if (chunk.on_time != expected.on_time || chunk.steps_back != expected.steps_back ||
		    chunk.clock.reached != expected.clock.reached ||
		    chunk.after.reached != expected.after.reached ||
		    clock.reached != expected_clock.reached ||
		    clock.previous != expected_clock.previous)
			cr_assert_fail("in round %u", round);
		on_time += count > 3 && chunk.on_time;
		steps_back += chunk.steps_back;
	}
	cr_assert(on_time > 10000 && steps_back > 100);
}
