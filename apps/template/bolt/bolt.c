// SPDX-License-Identifier: BSD-3-Clause
// A bolt to start from: it guesses from a packet's TTL how many routers away its source is.
#include <gale/gale.h>

// A bolt names the fields that it wants (see `gale components packets`), and gets them in its
// own struct. Names and kinds must match.
struct packet {
	gale_ip src;
	uint8_t ttl;
};

struct distance {
	gale_ip src;
	uint8_t hops;
};

struct hops_options {
	int64_t least;
};

static const gale_option option_table[] = {
	GALE_OPTION(struct hops_options, least, INTEGER,
		    "leave out sources with fewer hops than this", .fallback = "0", .max = 255),
};

// Systems start a packet at a TTL of 64, 128 or 255.
static uint8_t hops_of(uint8_t ttl)
{
	return (uint8_t)((ttl <= 64 ? 64 : ttl <= 128 ? 128 : 255) - ttl);
}

// This runs on an lcore for each batch, and must not block.
static unsigned execute(gale_task *task, const void *rows, unsigned count)
{
	const struct hops_options *options = gale_options(task);
	const struct packet *packets = rows;
	gale_out out = gale_out_begin(task, 0);
	for (unsigned i = 0; i < count; i++) {
		uint8_t hops = hops_of(packets[i].ttl);
		if (hops >= options->least)
			GALE_EMIT(&out, i, (struct distance){ packets[i].src, hops });
	}
	gale_out_end(&out);
	return count; // how many rows were consumed
}

GALE_BOLT(hops, .help = "Guesses how many routers away each packet's source is.",
	  // It keeps no state, so it may run on every lcore, and take packets in any order.
	  .traits = GALE_REPLICATED | GALE_UNORDERED,
	  .options = GALE_OPTIONS(struct hops_options, option_table),
	  .input = GALE_FIELDS(struct packet, src, ttl),
	  .output = GALE_FIELDS(struct distance, src, hops), .execute = execute);
GALE_EXPORT(hops_bolt)
