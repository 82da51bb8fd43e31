// SPDX-License-Identifier: BSD-3-Clause
// The prefix map, against a search of every prefix.
#include <criterion/criterion.h>
#include <stdlib.h>

#include <gale/component.h>
#include <gale/memory.h>
#include <gale/prefix.h>

#include "tests/state/random.h"

static gale_prefix parsed(const char *text)
{
	gale_prefix prefix;
	cr_assert_null(gale_parse_prefix(text, strlen(text), &prefix), "%s", text);
	return prefix;
}

// Bytes are mostly all zeros or all ones, so that prefixes nest, touch and reach the space's ends.
static gale_ip random_ip(uint64_t *seed, unsigned wildness)
{
	gale_ip ip;
	uint8_t usual = random_below(seed, 2) ? 0 : 0xff;
	for (size_t i = 0; i < sizeof(ip.bytes); i++)
		ip.bytes[i] =
			random_below(seed, 16) < wildness ? (uint8_t)random_next(seed) : usual;
	return random_below(seed, 2) ? gale_ip4(ip.bytes) : ip;
}

static bool holds(const gale_prefix *prefix, const gale_ip *ip)
{
	if (gale_ip_is4(ip) != gale_ip_is4(&prefix->ip))
		return false;
	for (unsigned bit = 0; bit < prefix->length + (gale_ip_is4(ip) ? 96U : 0U); bit++)
		if ((ip->bytes[bit / 8] ^ prefix->ip.bytes[bit / 8]) & 0x80 >> bit % 8)
			return false;
	return true;
}

static uint32_t longest(const gale_prefix *prefixes, uint32_t count, const gale_ip *ip)
{
	uint32_t best = GALE_NO_PREFIX;
	for (uint32_t i = 0; i < count; i++)
		if (holds(&prefixes[i], ip) &&
		    (best == GALE_NO_PREFIX || prefixes[i].length > prefixes[best].length))
			best = i;
	return best;
}

Test(prefix, finds_the_longest)
{
	enum { MOST = 300, PROBES = 512 };
	for (uint64_t round = 0; round < 150; round++) {
		uint64_t seed = round;
		unsigned wildness = 1 + random_below(&seed, 16);
		uint32_t count = random_below(&seed, round % 2 ? MOST : 5), found[PROBES];
		gale_prefix prefixes[MOST];
		gale_ip probes[PROBES];
		for (uint32_t i = 0; i < PROBES; i++)
			probes[i] = random_ip(&seed, wildness);
		for (uint32_t i = 0; i < count; i++) {
			unsigned length = random_below(&seed, gale_ip_is4(&probes[i]) ? 33 : 129);
			prefixes[i] = (gale_prefix){ gale_ip_mask(&probes[i], length), length };
			if (i % 3 == 0)
				probes[i] = prefixes[i].ip;
			if (i % 2 == 0)
				probes[i].bytes[15 - random_below(&seed, 4)] ^= 1 << i % 8;
		}
		gale_prefix_map *map = gale_prefix_map_new(prefixes, count, SIZE_MAX);
		gale_prefix_map_find(map, probes, sizeof(probes[0]), PROBES, found);
		unsigned wrong = 0;
		for (uint32_t i = 0; i < PROBES; i++)
			wrong += found[i] != longest(prefixes, count, &probes[i]);
		cr_assert_eq(wrong, 0, "round %lu", round);
		gale_prefix_map_free(map);
	}
}

Test(prefix, keeps_the_families_apart)
{
	gale_prefix all6 = parsed("::/0");
	gale_ip probes[] = { parsed("10.0.0.1").ip, parsed("::ffff:10.0.0.1").ip };
	uint32_t found[2];
	gale_prefix_map *map = gale_prefix_map_new(&all6, 1, SIZE_MAX);
	gale_prefix_map_find(map, probes, sizeof(probes[0]), 2, found);
	cr_assert(found[0] == GALE_NO_PREFIX && found[1] == 0);
	gale_prefix_map_free(map);
	cr_assert_null(gale_prefix_map_new(&all6, 1, 8), "past its limit");
}

Test(prefix, refuses_what_is_no_prefix)
{
	const char *bad[] = {
		"", "10.0.0.0/", "10.0.0.0/33", "::/129", "10.0.0.1/8", "10/8", "/8"
	};
	gale_prefix prefix;
	for (size_t i = 0; i < GALE_COUNT(bad); i++)
		cr_expect_not_null(gale_parse_prefix(bad[i], strlen(bad[i]), &prefix), "%s",
				   bad[i]);
}
