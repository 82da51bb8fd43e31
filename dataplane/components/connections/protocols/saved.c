// SPDX-License-Identifier: BSD-3-Clause
// A connection's protocol state as bytes, for a checkpoint or a rebalance.
#include "session.h"

// Raise this with any change to what is saved.
enum { SAVED_VERSION = 1 };
_Static_assert(sizeof(struct protocol_progress) == 104 &&
		       sizeof(struct protocol_stream_position) == 32,
	       "these are saved as they are, so a change needs a new SAVED_VERSION");

static void save_number(gale_buffer *out, uint64_t number, unsigned width)
{
	while (width-- > 0)
		gale_buffer_add_char(out, (char)(number >> 8 * width));
}

static void save_vector(gale_buffer *out, const void *data, size_t size, unsigned width)
{
	save_number(out, size, width);
	gale_buffer_add(out, data, size);
}

static void save_stream(gale_buffer *out, const struct protocol_stream *stream)
{
	gale_buffer_add(out, &stream->at, sizeof(stream->at));
	gale_bytes run;
	size_t offset = 0;
	do { // an empty run ends the list
		run = reassembly_next_run(&stream->held, &offset);
		save_number(out, offset, 4);
		save_vector(out, run.data, run.size, 4);
		offset += run.size;
	} while (run.size);
}

void protocols_save(const struct protocol_state *state, gale_buffer *out)
{
	const struct protocol_session *session = state->session;
	const uint8_t header[] = { SAVED_VERSION,      state->service,     state->server,
				   state->payloads[0], state->payloads[1], state->done,
				   session != NULL };
	gale_buffer_add(out, header, sizeof(header));
	save_vector(out, state->name, state->name_size, 1);
	if (!session)
		return;
	gale_buffer_add(out, &session->progress, sizeof(session->progress));
	save_stream(out, &session->streams[0]);
	save_stream(out, &session->streams[1]);
	save_number(out, session->waiting, 2);
	for (const struct waiting_request *waiting = session->oldest; waiting;
	     waiting = waiting->next) {
		const struct protocol_request *request = &waiting->request;
		save_number(out, (uint64_t)request->time, 8);
		save_number(out, request->tag, 4);
		save_number(out, request->side, 1);
		for (size_t i = 0; i < REQUEST_TEXTS; i++)
			save_vector(out, request->texts[i].data, request->texts[i].size, 2);
	}
}

static void load_struct(struct wire_cursor *in, void *value, size_t size)
{
	const struct wire_cursor bytes = cursor_take(in, size);
	if (!bytes.failed)
		memcpy(value, bytes.data, size);
}

// These read all of their bytes even if memory is short, and return false if it is.
static bool load_stream(struct protocols *protocols, struct wire_cursor *in,
			struct protocol_stream *stream)
{
	load_struct(in, &stream->at, sizeof(stream->at));
	for (bool fits = true;;) {
		const size_t offset = cursor_number(in, 4);
		const struct wire_cursor run = cursor_vector(in, 4);
		if (run.size == 0)
			return fits;
		if (fits && !reassembly_add(&stream->held, &protocols->account, offset,
					    (gale_bytes){ run.data, run.size })) {
			count_over_budget(protocols);
			fits = false;
		}
	}
}

static bool load_session(struct protocols *protocols, struct wire_cursor *in,
			 struct protocol_session *session)
{
	load_struct(in, &session->progress, sizeof(session->progress));
	bool fits = load_stream(protocols, in, &session->streams[0]);
	fits &= load_stream(protocols, in, &session->streams[1]);
	for (uint64_t left = cursor_number(in, 2); left > 0 && !in->failed; left--) {
		struct protocol_request request = { .time = (int64_t)cursor_number(in, 8) };
		request.tag = (uint32_t)cursor_number(in, 4);
		request.side = cursor_number(in, 1);
		for (size_t i = 0; i < REQUEST_TEXTS; i++)
			request.texts[i] = cursor_text(cursor_vector(in, 2));
		fits = fits && session_add_request(protocols, session, &request);
	}
	return fits;
}

bool protocols_load(struct protocols *protocols, struct protocol_state *state, gale_bytes *in)
{
	struct wire_cursor cursor = cursor_over(*in);
	const bool known = cursor_number(&cursor, 1) == SAVED_VERSION;
	*state = (struct protocol_state){ .service = (uint8_t)cursor_number(&cursor, 1) };
	state->server = (uint8_t)cursor_number(&cursor, 1);
	state->payloads[0] = (uint8_t)cursor_number(&cursor, 1);
	state->payloads[1] = (uint8_t)cursor_number(&cursor, 1);
	state->done = cursor_number(&cursor, 1);
	const bool has_session = cursor_number(&cursor, 1);
	cursor.failed |= !known || state->service >= SERVICE_COUNT || state->server > 2;
	set_name(protocols, state, cursor_text(cursor_vector(&cursor, 1)));
	if (has_session && !cursor.failed) {
		struct protocol_session session = { 0 };
		if (load_session(protocols, &cursor, &session))
			state->session = session_keep(protocols, &session);
		if (!state->session) {
			session_clear(protocols, &session);
			state->done = true;
		}
	}
	if (cursor.failed)
		protocols_forget(protocols, state);
	else if (state->service != SERVICE_UNKNOWN) // the topology may now read less than it did
		state->done |= !needs_parsing(protocols, state->service);
	*in = (gale_bytes){ cursor.data, cursor.size };
	return !cursor.failed;
}
