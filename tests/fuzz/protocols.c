// SPDX-License-Identifier: BSD-3-Clause
// The DNS, TLS, QUIC and HTTP parsers, with their reassembly. The input is one connection: a byte
// of options, then payloads, each behind a `struct fuzz_header`. It is played twice, the second
// time with the state saved and loaded after each payload, and the two must give the same rows.
#include <gale/memory.h>
#include <gale/value.h>

#include "dataplane/components/connections/protocols/session.h"

enum { OVER_TCP = 1, WITH_LOGS = 2, WITH_SYN = 4, SHORT_OF_MEMORY = 8 };
enum { FROM_SERVER = 1, MORE_FRAGMENTS = 2 };

struct fuzz_header {
	uint8_t flags;
	uint8_t uncaptured;
	uint8_t size[2];
	uint8_t offset[2]; // in the TCP stream, or of the fragment in units of 8 bytes
	uint8_t ack[2];
};

static gale_buffer transcript;

static void record_row(struct protocol_logs *logs, enum protocol_log log, struct protocol_row *row)
{
	(void)logs;
	const gale_schema *schema = &protocol_log_schemas[log];
	for (const gale_field *field = schema->fields; field < schema->fields + schema->count;
	     field++)
		gale_format_text(&transcript, field->kind, gale_field_in(row, field));
}

static void save_and_load(struct protocols *protocols, struct protocol_state *state)
{
	GALE_AUTO_BUFFER gale_buffer saved = { 0 };
	protocols_save(state, &saved);
	protocols_forget(protocols, state);
	gale_bytes rest = { (const uint8_t *)saved.data, saved.size };
	if (!protocols_load(protocols, state, &rest) || rest.size != 0)
		abort();
}

static void play(struct protocols *protocols, uint8_t options, struct wire_cursor input, bool saves)
{
	const gale_flow_key key = { .proto = options & OVER_TCP ? IPPROTO_TCP : IPPROTO_UDP };
	const uint32_t start = UINT32_MAX - 100;
	struct protocol_state state = { 0 };
	int64_t time = 0;
	while (input.size > sizeof(struct fuzz_header) && protocols_want(&state)) {
		const struct fuzz_header *header =
			(const void *)cursor_take(&input, sizeof(*header)).data;
		const struct wire_cursor data =
			cursor_take(&input, gale_load_be16(header->size) ?: 1);
		// The copy has the exact size, so that the sanitizer sees any read beyond it.
		GALE_AUTO_FREE uint8_t *copy = memcpy(malloc(data.size), data.data, data.size);
		const uint16_t offset = gale_load_be16(header->offset);
		protocols_inspect(protocols, &state,
				  &(struct protocol_payload){
					  .key = &key,
					  .data = copy,
					  .captured = (uint32_t)data.size,
					  .size = (uint32_t)data.size + header->uncaptured,
					  .time = time += GALE_SECOND,
					  .seq = start + offset,
					  .start = start,
					  .ack = start + gale_load_be16(header->ack),
					  .has_start = options & WITH_SYN,
					  .side = header->flags & FROM_SERVER,
					  .more_fragments = header->flags & MORE_FRAGMENTS,
					  .fragment_offset = (uint16_t)(offset * 8),
				  });
		if (saves)
			save_and_load(protocols, &state);
	}
	gale_buffer_add(&transcript, state.name, state.name_size);
	protocols_close(protocols, &state, time, false);
	if (protocols->account.used != 0)
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static gale_account names;
	static gale_counter counter;
	static atomic_bool warned = true; // there is no task to warn through
	static struct protocols protocols = {
		.wants = { .name = true, .answers = true, .ja3 = true, .ja4 = true },
		.names = { &names },
		.over_budget = &counter,
		.gaps = &counter,
		.warned = &warned,
		.emit = record_row,
	};
	if (!protocols.crypto.expand && protocols_prepare(&protocols))
		abort();
	struct wire_cursor input = { data, size };
	const uint8_t options = (uint8_t)cursor_number(&input, 1);
	for (size_t log = 0; log < LOG_COUNT; log++)
		protocols.wants.logs[log] = options & WITH_LOGS;
	protocols.account.limit = options & SHORT_OF_MEMORY ? 100 * (1 + (options >> 4)) : 0;

	transcript.size = 0;
	play(&protocols, options, input, false);
	const size_t once = transcript.size;
	play(&protocols, options, input, true);
	// A loaded buffer has another capacity, so the two may run out of memory at different
	// points.
	if (!protocols.account.limit &&
	    (transcript.size != 2 * once ||
	     (once && memcmp(transcript.data, transcript.data + once, once) != 0)))
		abort();
	return 0;
}
