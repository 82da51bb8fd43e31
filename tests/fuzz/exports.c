// SPDX-License-Identifier: BSD-3-Clause
// The collector's decoders. The input is a list of datagrams, each behind a header of three bytes:
// its size, and bits that choose its sender, its time and whether it is a captured IP packet.
#include <gale/memory.h>

#include "dataplane/plugins/collector/reassembly.h"

enum { HEADER = 3, SENDER_BITS = 3, OTHER_PORT = 4, CAPTURED = 8, SECONDS_SHIFT = 4 };

static void take_flows(struct flow_decoder *decoder)
{
	do {
		for (size_t i = 0; i < decoder->flow_count; i++) {
			const struct flow_row *flow = &decoder->flows[i];
			if (flow->first.ns < 0 || flow->first.ns > flow->last.ns ||
			    flow->last.ns > decoder->now + decoder->settings->max_skew ||
			    flow->time.ns < decoder->watermark ||
			    flow->last.ns > decoder->span.last || !(flow->bytes | flow->packets) ||
			    (flow->bytes | flow->packets) >> 48)
				abort();
		}
		decoder->flow_count = 0;
	} while (decoder_resume(decoder));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct decoder_settings settings = {
		.lateness = 20 * GALE_SECOND,
		.wait = 20 * GALE_SECOND,
		.max_skew = 30 * GALE_SECOND,
		.max_exporters = 2,
		.max_waiting = 4096,
	};
	struct flow_decoder decoder;
	struct udp_reassembly reassembly = { 0 };
	decoder_init(&decoder, &settings, NULL);
	decoder.details = size % 2;
	decoder.now = 1700000400 * GALE_SECOND;
	for (size_t at = 0; at + HEADER < size;) {
		const uint8_t bits = data[at + 2];
		const uint32_t length = MIN(gale_load_be16(data + at), size - at - HEADER);
		// The copy has the exact size, so that the sanitizer sees any read beyond it.
		GALE_AUTO_FREE uint8_t *bytes = memcpy(malloc(length), data + at + HEADER, length);
		decoder.now += (GALE_SECOND << (bits >> SECONDS_SHIFT)) / 32;
		decoder.watermark = decoder.now - settings.lateness;
		take_flows(&decoder);
		const gale_ip sender = gale_ip4((uint8_t[]){ 192, 0, 2, bits & SENDER_BITS });
		if (bits & CAPTURED)
			reassembly_read(&reassembly, &decoder,
					&(gale_frame){ bytes, decoder.now, length, length,
						       .link = GALE_LINK_RAW });
		else
			decoder_read(&decoder, &(struct export_datagram){ { bytes, length },
									  sender,
									  bits & OTHER_PORT,
									  decoder.now });
		take_flows(&decoder);
		at += HEADER + length;
	}
	decoder.ending = true;
	reassembly_clear(&reassembly, &decoder);
	take_flows(&decoder);
	if (decoder.waiting_bytes)
		abort();
	decoder_free(&decoder);
	if (decoder.account.used)
		abort();
	return 0;
}
